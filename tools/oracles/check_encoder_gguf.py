"""Exports encoders as GGUF, and compares llama.cpp's token ids and outputs with Ingot's.

Usage: python tools/oracles/check_encoder_gguf.py INGOT_BINARY LLAMA_BIN_DIR MODEL [MODEL ...]

Each MODEL is a folder or an .ingot file. llama.cpp approximates GELU and rounds attention to f16,
so the outputs are near, and not the same.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TEXTS = [
    "The foundry stands at the bend of the river.",
    "It's a fine film, though 20% too long (and unbelievably loud)!",
    "Größe, déjà vu: 铁匠 lights the FURNACE",
    "a",
]
LEAST_COSINE = 0.999
MOST_SCORE_ERROR = 0.02


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


def llama_output(llama: Path, gguf: Path, text: str) -> list[float]:
    """llama-embedding prints from a thread that it does not wait for, so output may be cut."""
    flags = ["--embd-output-format", "array", "--embd-normalize", "-1"]
    for _ in range(10):
        printed = output_of(llama / "llama-embedding", "-m", gguf, "-p", text, *flags)
        if printed.rstrip().endswith("]]"):
            return [float(value) for value in printed.strip("[] \n").split(",")]
    raise RuntimeError(f"llama-embedding printed no whole result: {printed[-100:]}")


def probabilities(logits: np.ndarray, ours: np.ndarray) -> np.ndarray:
    """By softmax if Ingot's sum to 1, and otherwise by sigmoid."""
    powers = np.exp(logits)
    is_softmax = np.allclose(ours.sum(axis=1), 1)
    return np.asarray(powers / (powers.sum(axis=1, keepdims=True) if is_softmax else 1 + powers))


def check(ingot: Path, llama: Path, model: str, folder: Path) -> bool:
    gguf, file = folder / "model.gguf", folder / "text.txt"
    output_of(ingot, "export", model, "-o", gguf)
    same_ids = 0
    for text in TEXTS:
        file.write_text(text, encoding="utf-8")
        ids = json.loads(output_of(ingot, "tokenize", model, "--file", file, "--json"))["tokens"]
        listed = output_of(llama / "llama-tokenize", "-m", gguf, "-f", file, "--ids")
        same_ids += ids == json.loads(listed)
    file.write_text("\n".join(TEXTS), encoding="utf-8")
    theirs = np.array([llama_output(llama, gguf, text) for text in TEXTS])
    if json.loads(output_of(ingot, "inspect", model, "--json"))["encoder"]["task"] == "embed":
        result = json.loads(output_of(ingot, "embed", model, "--file", file, "--json"))
        ours = np.array(result["embeddings"])
        theirs = theirs[:, : ours.shape[1]]
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        least = ((ours * theirs).sum(axis=1) / lengths).min()
        is_near, figure = least >= LEAST_COSINE, f"least cosine {least:.6f}"
    else:
        result = json.loads(output_of(ingot, "classify", model, "--file", file, "--json"))
        ours = np.array(result["all_scores"])
        error = np.abs(probabilities(theirs[:, : ours.shape[1]], ours) - ours).max()
        is_near, figure = error <= MOST_SCORE_ERROR, f"largest error in a score {error:.5f}"
    print(f"{model}: the same ids for {same_ids} of {len(TEXTS)} texts; {figure}")
    return bool(is_near) and same_ids == len(TEXTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary", type=Path)
    parser.add_argument("llama_bin", type=Path)
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            check(arguments.ingot_binary, arguments.llama_bin, model, Path(folder))
            for model in arguments.models
        ]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
