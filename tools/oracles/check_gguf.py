"""Exports a model as GGUF, and checks the file with the gguf package and with llama.cpp.

Usage: python tools/oracles/check_gguf.py INGOT_BINARY LLAMA_CPP_BIN_FOLDER MODEL TEXT_FILE

MODEL is an .ingot file, or a Hugging Face folder, whose weights are not compared. The text needs
twice --context tokens. The exit status is 1 if a value, a token id or the predictions differ.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from export_checks import compare_predictions, export, first_window, run, tokenize
from ingot_file import IngotFile

# NVFP4's three factors are multiplied in another order.
NVFP4_TOLERANCE = 2.0**-22
# The architectures that rotate neighbouring values of a head.
INTERLEAVED = ("llama", "granite", "mistral3", "smollm3")
OUTPUT_NORMS = {"self_attn.output_norm": "post_attention_norm", "mlp.output_norm": "post_ffw_norm"}
ROPE_TENSORS = {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"}


def expected_tensors(model: IngotFile, architecture: str) -> dict[str, list[str]]:
    """The parameters that each GGUF tensor stacks, by the package's own table of names."""
    table = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, model.layers)
    tensors: dict[str, list[str]] = {}
    for name in sorted(model.names, key=lambda name: "q_proj" not in name):
        target = table.get_name(name, try_suffixes=(".weight", ".bias")) or "position_embd.weight"
        for ours, theirs in OUTPUT_NORMS.items():
            if ours in name:
                target = name.replace("model.layers", "blk").replace(ours, theirs)
        if architecture == "phi3":
            target = target.replace(".ffn_gate.", ".ffn_up.")
        if architecture in ("gpt2", "phi3"):
            for part in "qkv":
                target = target.replace(f".attn_{part}.", ".attn_qkv.")
        tensors.setdefault(target, []).append(name)
    return tensors


def check_values(model: IngotFile, file: Path) -> None:
    reader = gguf.GGUFReader(file)
    architecture = reader.fields["general.architecture"].contents()
    stored = {tensor.name: tensor for tensor in reader.tensors}
    count = 0
    for name, parts in expected_tensors(model, architecture).items():
        expected = np.concatenate([model.values(part) for part in parts])
        if architecture in INTERLEAVED and (".attn_q." in name or ".attn_k." in name):
            halves = expected.reshape(-1, 2, model.head_size // 2, *expected.shape[1:])
            expected = halves.swapaxes(1, 2).reshape(expected.shape)
        tensor = stored.pop(name)
        actual = gguf.dequantize(tensor.data, tensor.tensor_type)
        tolerance = 0.0
        if model.is_nvfp4(parts[0]):
            actual = actual * stored.pop(name.removesuffix("weight") + "scale").data
            tolerance = NVFP4_TOLERANCE
        if actual.shape != expected.shape or not np.allclose(actual, expected, tolerance, 0):
            raise SystemExit(f"{name} differs")
        count += expected.size
    if strays := stored.keys() - ROPE_TENSORS:
        raise SystemExit(f"unexpected tensors: {sorted(strays)}")
    print(f"values       all {count} are the same")


def llama_log_probabilities(
    programs: Path, file: Path, text_file: Path, context: int, folder: Path
) -> Any:
    """For the second half of the first window, which is all that llama-perplexity scores."""
    saved = folder / "log_probabilities"
    window: list[str | int] = ["-c", context, "-b", context, "--chunks", 1, "--no-escape"]
    command: list[str | Path] = [programs / "llama-perplexity", "-m", file, "-f", text_file]
    run(*command, *window, "--no-warmup", "--kl-divergence-base", saved)
    data = saved.read_bytes()
    # A magic word, three counts and the tokens; then for each token a step, a floor and u16 codes.
    vocabulary = int(np.frombuffer(data, "<i4", 1, offset=12)[0])
    row = np.dtype([("step", "<f4"), ("floor", "<f4"), ("codes", "<u2", (vocabulary + 1) // 2 * 2)])
    rows = np.frombuffer(data, row, offset=20 + 4 * context)
    return rows["codes"][:, :vocabulary] * rows["step"][:, None] + rows["floor"][:, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("ingot", "llama_cpp", "model", "text_file"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--context", type=int, default=512)
    parser.add_argument("--largest-kl", type=float, default=0.005)
    arguments = parser.parse_args()
    ingot, model, text_file = arguments.ingot, arguments.model, arguments.text_file

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = folder / "model.gguf"
        export(ingot, model, "gguf", file)
        if model.is_file():
            check_values(IngotFile(model), file)

        tokenizer = arguments.llama_cpp / "llama-tokenize"
        ids = json.loads(run(tokenizer, "-m", file, "-f", text_file, "--ids", "--no-escape"))
        if ids != tokenize(ingot, model, text_file):
            raise SystemExit("the token ids differ")
        print(f"token ids    all {len(ids)} are the same")

        context = arguments.context
        tokens, logits = first_window(ingot, model, text_file, context, folder)
        theirs = llama_log_probabilities(arguments.llama_cpp, file, text_file, context, folder)
        half = context // 2
        compare_predictions(logits[half:-1], theirs, tokens[half + 1 :], arguments.largest_kl)


if __name__ == "__main__":
    main()
