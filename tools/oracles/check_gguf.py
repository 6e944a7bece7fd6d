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
# llama-perplexity raises any logit that lies further below the best. Over a large vocabulary, that
# adds up to a KL of its own unless both sides have it.
SAVED_RANGE = 16
# The architectures that rotate neighbouring values of a head.
INTERLEAVED = ("llama", "granite", "mistral3", "smollm3")
# The package's table lacks these names, or has the family's own in their place.
OWN_NAMES = {
    "post_attention_layernorm": "ffn_norm",
    "self_attn.output_norm": "post_attention_norm",
    "conv.output_norm": "post_attention_norm",
    "mlp.output_norm": "post_ffw_norm",
    "self_attn.g_proj": "attn_gate",
    "linear_attn.decay.weight": "ssm_a",
    "linear_attn.decay.bias": "ssm_dt.bias",
}
ARCHITECTURES = {
    "gemma4": gguf.MODEL_ARCH.GEMMA4,
    "lfm2": gguf.MODEL_ARCH.LFM2,
    "lfm3": gguf.MODEL_ARCH.LFM2,
    "qwen35": gguf.MODEL_ARCH.QWEN35,
}
ROPE_TENSORS = {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"}


def expected_tensors(model: IngotFile, architecture: str) -> dict[str, list[str]]:
    """The parameters that each GGUF tensor stacks, by the package's own table of names."""
    table = gguf.get_tensor_name_map(
        ARCHITECTURES.get(architecture, gguf.MODEL_ARCH.QWEN3), model.layers
    )
    tensors: dict[str, list[str]] = {}
    for name in sorted(model.names, key=lambda name: "q_proj" not in name):
        target = table.get_name(name, try_suffixes=(".weight", ".bias")) or "position_embd.weight"
        for ours, theirs in OWN_NAMES.items():
            if ours in name:
                target = name.replace("model.layers", "blk").replace(ours, theirs)
        if architecture == "qwen35":
            target = target.replace(".ffn_norm.", ".post_attention_norm.")
        if name == "model.norm.weight":
            target = "token_embd_norm.weight" if architecture == "lfm2" else "output_norm.weight"
        if architecture == "phi3":
            target = target.replace(".ffn_gate.", ".ffn_up.")
        if architecture in ("gpt2", "phi3"):
            for part in "qkv":
                target = target.replace(f".attn_{part}.", ".attn_qkv.")
        tensors.setdefault(target, []).append(name)
    return tensors


def with_heads_in_turn(model: IngotFile, name: str, values: Any) -> Any:
    """A delta net's tensor, with its value heads taking turns among the key heads."""
    net = next(mixer for mixer in model.mixers if "value_heads" in mixer)
    values = values.T if "ssm_out" in name else values
    size = 1 if len(values) == net["value_heads"] else net["value_size"]
    first = len(values) - net["value_heads"] * size
    heads = values[first:].reshape(net["key_heads"], -1, size, *values.shape[1:])
    values = np.concatenate([values[:first], heads.swapaxes(0, 1).reshape(values[first:].shape)])
    return values.T if "ssm_out" in name else values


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
        if ".linear_attn." in parts[0] and "ssm_norm" not in name:
            expected = with_heads_in_turn(model, name, expected)
        if name.endswith(".ssm_a"):
            expected = -np.exp(expected.astype("f8")).astype("f4")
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
        ours = np.maximum(logits, logits.max(axis=-1, keepdims=True) - SAVED_RANGE)
        compare_predictions(ours[half:-1], theirs, tokens[half + 1 :], arguments.largest_kl)


if __name__ == "__main__":
    main()
