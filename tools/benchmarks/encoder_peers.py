"""Times Ingot's embeddings beside those of ONNX Runtime and OpenVINO in int8, on two threads.

Usage: python tools/benchmarks/encoder_peers.py LIBINGOT MODEL TEXTS CALIBRATION_TEXTS FILE ...

MODEL is the folder of a BERT that pools by the mean, and each FILE one that Ingot made of it. Both
files of texts have one on each line. Every runtime goes from texts to embeddings. The peers sort
the texts by length, and take the batch and the streams that suit them best. All take turns.
"""

import argparse
import ctypes
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import nncf
import numpy as np
import onnxruntime
import openvino
import torch
from encoder_quality import cosines
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModel, AutoTokenizer

THREADS = 2
ROUNDS = 5
BATCHES = (4, 16, 64)
SHORT_TEXT = "How do I keep a steel pan from rusting?"

Inputs = dict[str, np.ndarray]
Forward = Callable[[list[Inputs]], list[np.ndarray]]  # Each batch's pooled rows.
Embed = Callable[[list[str]], np.ndarray]


class Pooled(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: str) -> None:
        super().__init__()
        self.body = AutoModel.from_pretrained(model, attn_implementation="eager")

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        states = self.body(input_ids=input_ids, attention_mask=attention_mask)[0]
        mask = attention_mask[..., None].float()
        return (states * mask).sum(1) / mask.sum(1)


class Peers:
    def __init__(self, model: str, folder: Path, calibration: list[str]) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model).backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)
        self.folder = folder
        self.exact = folder / "float.onnx"
        example = self.batches(calibration[:2], 2)[1][0]
        torch.onnx.export(
            Pooled(model).eval(),
            tuple(map(torch.tensor, example.values())),
            self.exact,
            input_names=list(example),
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in example},
            dynamo=False,
        )
        self.calibration = self.batches(calibration, 1)[1]

    def batches(self, texts: list[str], size: int) -> tuple[np.ndarray, list[Inputs]]:
        """The texts' order by length, and their padded batches in that order."""
        ids = [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]
        order = np.argsort([len(own) for own in ids], kind="stable")
        batches = []
        for first in range(0, len(order), size):
            rows = [ids[i] for i in order[first : first + size]]
            padded = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
            batches.append({"input_ids": padded, "attention_mask": (padded != 0).astype(np.int64)})
        return order, batches

    def embed(self, forward: Forward, size: int, texts: list[str]) -> np.ndarray:
        order, batches = self.batches(texts, size)
        return np.concatenate(forward(batches))[np.argsort(order)]

    @staticmethod
    def session(path: Path) -> Forward:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        # Its threads would otherwise spin into the next runtime's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(path, options)
        return lambda batches: [session.run(None, batch)[0] for batch in batches]

    def onnx_runtime(self) -> list[Forward]:
        """Fused, and then dynamic, as in its guide. Without VNNI, 8-bit weights can saturate."""
        fused, small = self.folder / "fused.onnx", self.folder / "int8.onnx"
        optimize_model(str(self.exact), opt_level=0).save_model_to_file(str(fused))
        has_vnni = "vnni" in Path("/proc/cpuinfo").read_text(encoding="utf-8")
        quantize_dynamic(
            fused,
            small,
            per_channel=True,
            reduce_range=not has_vnni,
            weight_type=QuantType.QInt8,
            extra_options={"DefaultTensorType": 1},
        )
        return [self.session(small)]

    def openvino(self) -> list[Forward]:
        core = openvino.Core()
        model = nncf.quantize(
            core.read_model(self.exact),
            nncf.Dataset(self.calibration),
            model_type=nncf.ModelType.TRANSFORMER,
            subset_size=len(self.calibration),
        )
        settings = {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
        alone, apart = (
            core.compile_model(model, "CPU", settings | {"NUM_STREAMS": n}) for n in (1, THREADS)
        )
        queue = openvino.AsyncInferQueue(apart, THREADS)

        def in_streams(batches: list[Inputs]) -> list[np.ndarray]:
            rows = {}
            queue.set_callback(
                lambda request, i: rows.update({i: request.get_output_tensor().data.copy()})
            )
            for i, batch in enumerate(batches):
                queue.start_async(batch, i)
            queue.wait_all()
            return [rows[i] for i in range(len(batches))]

        return [lambda batches: [alone(batch)[0] for batch in batches], in_streams]


class Text(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


class ModelOptions(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("threads", ctypes.c_int32),
        ("verify", ctypes.c_int32),
        ("pointers", ctypes.c_void_p * 5),
    )


def ingot(library: ctypes.CDLL, path: str) -> Embed:
    model = ctypes.c_void_p()
    options = ModelOptions(ctypes.sizeof(ModelOptions), THREADS)
    if library.ingot_model_open(path.encode(), ctypes.byref(options), ctypes.byref(model)) != 0:
        raise SystemExit(f"cannot open {path}")
    width = library.ingot_model_output_size(model)

    def embed(texts: list[str]) -> np.ndarray:
        encoded = [text.encode() for text in texts]
        array = (Text * len(texts))(*(Text(text, len(text)) for text in encoded))
        values = np.empty((len(texts), width), np.float32)
        count, capacity = ctypes.c_size_t(len(texts)), ctypes.c_size_t(values.size)
        if library.ingot_embed(model, array, count, None, values.ctypes, capacity, None) != 0:
            raise SystemExit(f"{path} failed")
        return values

    return embed


def seconds(embed: Embed, texts: list[str], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        embed(texts)
    return (time.perf_counter() - start) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library")
    parser.add_argument("model")
    parser.add_argument("texts", type=Path)
    parser.add_argument("calibration", type=Path)
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()
    texts, calibration = (
        p.read_text(encoding="utf-8").splitlines() for p in (arguments.texts, arguments.calibration)
    )

    # Each runtime's way for many texts, and its way for one.
    ways: dict[str, tuple[Embed, Embed]] = {}
    with tempfile.TemporaryDirectory() as folder:
        peers = Peers(arguments.model, Path(folder), calibration)
        exact = peers.embed(peers.session(peers.exact), BATCHES[1], texts)
        for name, forwards in {
            "ONNX Runtime": peers.onnx_runtime(),
            "OpenVINO": peers.openvino(),
        }.items():
            tried = [functools.partial(peers.embed, f, size) for f in forwards for size in BATCHES]
            best = min(tried, key=lambda embed: min(seconds(embed, texts) for _ in range(2)))
            ways[name] = best, tried[0]
    library = ctypes.CDLL(arguments.library)
    for file in arguments.files:
        embed = ingot(library, file)
        ways[file] = embed, embed

    times: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, (many, one) in ways.items():
            times[name].append((seconds(many, texts), seconds(one, [SHORT_TEXT], 30)))
    for name, (many, _) in ways.items():
        near = cosines(many(texts), exact)
        whole, short = map(statistics.median, zip(*times[name], strict=True))
        print(
            f"{name}: {len(texts) / whole:.1f} texts/s, {1000 * short:.2f} ms for one; "
            f"cosine to float {near.mean():.4f}, least {near.min():.4f}"
        )


if __name__ == "__main__":
    main()
