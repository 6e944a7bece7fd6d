"""Saves Meta-style Llamas, pre-quantized with torchao, and runs them as ExecuTorch does.

Usage: python tools/oracles/executorch_checkpoints.py [INGOT_BINARY]

Without a binary, it writes the tiny ones of testdata/checkpoints. With one, it converts a model of
width 768 with each part quantized alone and with all together, and compares every code, scale and
logit. The exit status is 1 if any disagree.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import checkpoint_support as support
import torch
from checkpoint_support import GROUP, Tensors
from executorch.examples.models.llama.llama_transformer import construct_transformer
from executorch.examples.models.llama.model_args import ModelArgs
from executorch.examples.models.llama.source_transformation import pre_quantization, quantize
from ingot_file import TILE_ROWS, untile, values_of_codes
from safetensors.torch import load_file
from torchao.quantization.utils import group_quantize_tensor_symmetric

Params = dict[str, Any]

TINY: Params = {
    "dim": support.WIDTH,
    "n_layers": 1,
    "n_heads": support.HEADS,
    "n_kv_heads": support.KV_HEADS,
    "vocab_size": support.VOCABULARY,
    "multiple_of": 32,
    "ffn_dim_multiplier": 0.5,
}
LARGE: Params = {"dim": 768, "n_layers": 12, "n_heads": 12, "vocab_size": 32000, "multiple_of": 32}
PARTS = ("linears", "output", "embedding")
# Of the logits' own spread. A last bit can move an activation to the next of its 256 codes.
RMS_TOLERANCE = 0.05
LAYERS = {
    "attention.wq": "self_attn.q_proj",
    "attention.wk": "self_attn.k_proj",
    "attention.wv": "self_attn.v_proj",
    "attention.wo": "self_attn.o_proj",
    "feed_forward.w1": "mlp.gate_proj",
    "feed_forward.w2": "mlp.down_proj",
    "feed_forward.w3": "mlp.up_proj",
}


def build(params: Params) -> torch.nn.Module:
    return construct_transformer(ModelArgs(**params, generate_full_logits=True)).eval()


def checkpoint_of(params: Params, parts: tuple[str, ...], deviation: float) -> Tensors:
    model = build(params)
    support.randomize(model, seed=1, deviation=deviation)
    state: Tensors = model.state_dict()
    for name in [key.removesuffix(".weight") for key in state if state[key].dim() == 2]:
        weight = state[f"{name}.weight"]
        if name.startswith("layers.") and "linears" in parts:
            codes, scales, _ = group_quantize_tensor_symmetric(weight, 4, GROUP, torch.float32)
        elif name == "output" and "output" in parts:
            codes, scales, _ = quantize.dynamically_quantize_per_channel(
                weight, -128, 127, torch.int8, scales_dtype=torch.float32
            )
        elif name == "tok_embeddings" and "embedding" in parts:
            codes, scales, _ = group_quantize_tensor_symmetric(weight, 4, GROUP, torch.float32)
        else:
            continue
        state[f"{name}.weight"], state[f"{name}.scales"] = codes, scales
    return state


def logits_of(params: Params, state: Tensors, tokens: torch.Tensor) -> torch.Tensor:
    model, state = build(params), dict(state)
    pre_quantization.transform_output_linear_for_pre_quantization(model, state, torch.float32)
    pre_quantization.transform_linear_for_pre_quantization(model, state, GROUP, torch.float32)
    pre_quantization.transform_embedding_for_pre_quantization(model, state, torch.float32, 4, GROUP)
    pre_quantization.sanitize_checkpoint_from_pre_quantization(state)
    missing, unexpected = model.load_state_dict(state, strict=False, assign=True)
    if unexpected or any(not name.endswith(".zeros") for name in missing):
        raise SystemExit(f"ExecuTorch misses {missing}, and does not expect {unexpected}")
    with torch.no_grad():
        return model(tokens)


def write_tiny() -> None:
    tokens = support.random_tokens()
    head_size = support.WIDTH // support.HEADS
    state = checkpoint_of(TINY, PARTS, 0.15)

    def values(name: str) -> torch.Tensor:
        return support.dequantized(state[f"{name}.weight"], state[f"{name}.scales"])

    folder = support.new_folder("executorch", "params.json", TINY)
    weights = {
        support.KEY: support.split_pairs(values("layers.0.attention.wk"), head_size),
        "model.embed_tokens.weight": values("tok_embeddings"),
        "lm_head.weight": values("output"),
    }
    support.write_golden(folder, logits_of(TINY, state, tokens), weights)
    # As untidy as ExecuTorch's sanitizer allows.
    state["norm.weight"] = state["norm.weight"][None]
    state["layers.0.attention.wk.scales"] = state["layers.0.attention.wk.scales"][..., None]
    state["layers.0.attention.wq.weight"] = state["layers.0.attention.wq.weight"].T.contiguous().T
    torch.save(state, folder / "checkpoint.pth")

    params = TINY | {"use_scaled_rope": True, "rope_theta": 500000.0}
    state = {name: x.bfloat16() for name, x in checkpoint_of(params, (), 0.15).items()}
    folder = support.new_folder("meta_slices", "params.json", params | {"vocab_size": -1})
    in_f32 = {name: x.float() for name, x in state.items()}
    weights = {support.KEY: support.split_pairs(state["layers.0.attention.wk.weight"], head_size)}
    support.write_golden(folder, logits_of(params, in_f32, tokens), weights)
    for index in range(2):
        by_columns = ("wo.weight", "w2.weight", "tok_embeddings.weight")
        part = {
            name: x.chunk(2, int(name.endswith(by_columns)))[index].clone() if x.dim() == 2 else x
            for name, x in state.items()
        }
        torch.save(part, folder / f"consolidated.{index:02}.pth")


def unpacked(stored: Tensors, name: str, columns: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The codes and scales of a matrix in an .ingot file."""
    tiles = stored[f"{name}.codes"].numpy()
    is_int4 = tiles[0].size < TILE_ROWS * columns
    codes = values_of_codes(tiles, "int4" if is_int4 else "int8")
    scales = untile(stored[f"{name}.scales"].float().numpy())
    return torch.from_numpy(codes).char(), torch.from_numpy(scales)


def count_unchanged(state: Tensors, stored: Tensors, head_size: int) -> int:
    names = {"output": "lm_head", "tok_embeddings": "model.embed_tokens"}
    count = 0
    for name in [key.removesuffix(".scales") for key in state if key.endswith(".scales")]:
        codes = state[f"{name}.weight"]
        scales = state[f"{name}.scales"].reshape(len(codes), -1)
        if name.endswith((".wq", ".wk")):
            codes, scales = (support.split_pairs(x, head_size) for x in (codes, scales))
        if name not in names:
            _, index, layer = name.split(".", 2)
            names[name] = f"model.layers.{index}.{LAYERS[layer]}"
        our_codes, our_scales = unpacked(stored, f"{names[name]}.weight", codes.shape[1])
        if not (torch.equal(our_codes, codes) and torch.equal(our_scales, scales)):
            raise SystemExit(f"the codes or scales of {name} changed")
        count += codes.numel()
    return count


def check_large(binary: str, folder: Path) -> None:
    tokens = support.random_tokens(128, LARGE["vocab_size"])
    (folder / "params.json").write_text(json.dumps(LARGE))
    (folder / "ids.txt").write_text(" ".join(map(str, tokens[0].tolist())))
    checkpoint, model, saved = folder / "model.pth", folder / "model.ingot", folder / "logits"
    for parts in [(part,) for part in PARTS] + [PARTS]:
        state = checkpoint_of(LARGE, parts, 0.02)
        torch.save(state, checkpoint)
        scoring = ["--data", str(folder / "ids.txt"), "--ids", "--save-logits", str(saved)]
        for arguments in (
            ["convert", str(checkpoint), "-o", str(model)],
            ["eval", str(model), *scoring],
        ):
            subprocess.run([binary, *arguments], check=True, capture_output=True)
        count = count_unchanged(state, load_file(model), LARGE["dim"] // LARGE["n_heads"])
        expected = logits_of(LARGE, state, tokens)[0]
        errors = (load_file(saved)["logits"] - expected) / expected.std()
        rms = float(errors.square().mean().sqrt())
        print(
            f"{' + '.join(parts)}: {count} codes and their scales unchanged; logits off by "
            f"{rms:.2g} of their spread (RMS), and {float(errors.abs().max()):.2g} at most"
        )
        if not rms <= RMS_TOLERANCE:  # Written this way so that NaN fails.
            raise SystemExit("the logits disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary", nargs="?")
    binary = parser.parse_args().ingot_binary
    if binary is None:
        write_tiny()
        return
    with tempfile.TemporaryDirectory() as folder:
        check_large(binary, Path(folder))


if __name__ == "__main__":
    main()
