"""The float model's predictions, which every runtime's KL is measured from.

They are kept in the file format of `llama-perplexity --kl-divergence-base`, so that llama.cpp can
score itself on the same tokens. Other runtimes give their logits, and are scored here by that
program's rule: on the second half of each window, without the tokens that are too rare to matter.
"""

import json
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

WINDOW = 512
SCORED = slice(WINDOW // 2, WINDOW - 1)  # The positions whose logits count.
RAREST = -16.0  # llama-perplexity leaves out tokens with a lower log probability than this.
SPAN = 24.0  # A position's 16-bit codes reach this far below its highest log probability.
HEADER = struct.Struct("<8s3i")  # A tag, the window's length, the vocabulary and the windows.

# From a window's tokens to the logits of its scored positions.
Predict = Callable[[list[int]], np.ndarray]


def saved_logits(path: Path) -> np.ndarray:
    """The scored rows of a file from `ingot eval --save-logits`."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    entry = json.loads(content[8:start])["logits"]
    first, end = entry["data_offsets"]
    return np.frombuffer(content[start + first : start + end], "<f4").reshape(entry["shape"])[
        SCORED
    ]


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def position_type(vocabulary: int) -> np.dtype:
    padded = vocabulary + vocabulary % 2
    return np.dtype([("step", "<f4"), ("lowest", "<f4"), ("codes", "<u2", padded)])


def write_reference(path: Path, tokens: list[int], windows: int, predict: Predict) -> None:
    if len(tokens) < windows * WINDOW:
        raise SystemExit(f"{windows} windows need {windows * WINDOW} tokens, not {len(tokens)}")
    ids = np.array(tokens[: windows * WINDOW], "<i4").reshape(windows, WINDOW)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        for index, window in enumerate(ids):
            exact = log_softmax(predict(window.tolist()))
            count, vocabulary = exact.shape
            if index == 0:
                file.write(HEADER.pack(b"_logits_", WINDOW, vocabulary, windows) + ids.tobytes())
            positions = np.zeros(count, position_type(vocabulary))
            positions["lowest"] = exact.max(axis=1) - SPAN
            positions["step"] = step = SPAN / np.iinfo(np.uint16).max
            above = np.maximum(exact - positions["lowest"][:, None], 0)
            positions["codes"][:, :vocabulary] = np.rint(above / step)
            file.write(positions.tobytes())
    partial.replace(path)


def mean_kl(reference: Path, predict: Predict) -> float:
    means = []
    with reference.open("rb") as file:
        _, length, vocabulary, windows = HEADER.unpack(file.read(HEADER.size))
        for window in np.fromfile(file, "<i4", windows * length).reshape(windows, length):
            own = log_softmax(predict(window.tolist()))
            positions = np.fromfile(file, position_type(vocabulary), SCORED.stop - SCORED.start)
            exact = positions["codes"][:, :vocabulary] * positions["step"][:, None]
            exact += positions["lowest"][:, None]
            terms = np.where(exact > RAREST, np.exp(exact) * (exact - own), 0)
            means.append(terms.sum(axis=1).mean())
    return float(np.mean(means))
