"""Saves tiny Llamas in the formats that pack codes into words: GPTQ's, AWQ's and MLX's.

Usage: python tools/oracles/word_checkpoints.py

AutoRound's layers pack and unpack both of GPTQ's formats, and AutoAWQ's its own; the logits are
those of transformers on the unpacked values. mlx-lm quantizes, saves, loads and runs its model.
"""

import importlib.util
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm.utils
import numpy as np
import torch
from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp
from checkpoint_support import (
    CHECKPOINTS,
    TINY_CONFIG,
    Tensors,
    new_folder,
    random_tokens,
    randomize,
    write_checksums,
    write_golden,
)
from mlx.utils import tree_flatten
from mlx_lm.models import llama
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM

CONFIG: dict[str, Any] = TINY_CONFIG | {"model_type": "llama"}
BITS = {"q_proj": 2, "k_proj": 3, "v_proj": 8}  # The others have 4.

# From a layer's short name and the layer: its stored tensors, and the values that they stand for.
Packer = Callable[[str, torch.nn.Linear], tuple[Tensors, torch.Tensor]]


def grids_of(
    weight: torch.Tensor, bits: int, group: int, symmetric: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """The scales and zero points, [rows, groups]. The last group may be short."""
    pieces = weight.split(group, dim=1)
    low = torch.stack([piece.amin(1) for piece in pieces], 1)
    high = torch.stack([piece.amax(1) for piece in pieces], 1)
    scales = ((high - low) / (2**bits - 1)).half().float()
    middle = torch.full_like(scales, 2 ** (bits - 1))
    return scales, middle if symmetric else (-low / scales).round().clamp(1, 2**bits - 1)


def gptq_packer(layers: Any, group_size: int, symmetric: bool) -> Packer:
    def pack(name: str, linear: torch.nn.Linear) -> tuple[Tensors, torch.Tensor]:
        bits, columns = BITS.get(name, 4), linear.in_features
        layer = layers.QuantLinear(bits, group_size, columns, linear.out_features, bias=False)
        layer.device = "cpu"
        scales, zeros = grids_of(linear.weight.data, bits, layer.group_size, symmetric)
        layer.pack(linear, scales, zeros.int(), device="cpu")
        # Its reader needs this for a short last group, and fails on it in a layer that widens.
        if columns >= linear.out_features:
            layer.register_buffer("g_idx", torch.arange(columns).int() // layer.group_size)
        # AutoGPTQ stores a bias of zeros for a layer that has none.
        stored = dict(layer.state_dict()) | {"bias": torch.zeros(linear.out_features).half()}
        layer.scales = layer.scales.float()  # So that no product is rounded.
        return stored, layer(torch.eye(columns)).T

    return pack


def pack_awq(_name: str, linear: torch.nn.Linear) -> tuple[Tensors, torch.Tensor]:
    # Without the package's __init__, which needs an older transformers.
    spec = importlib.util.find_spec("awq")
    if spec is not None:
        sys.modules["awq"] = importlib.util.module_from_spec(spec)
    gemm = importlib.import_module("awq.modules.linear.gemm")
    scales, zeros = grids_of(linear.weight.data, 4, 32, symmetric=False)
    step, zero = scales.repeat_interleave(32, 1), zeros.repeat_interleave(32, 1)
    linear.weight.data = linear.weight.data.clamp(-zero * step, (15 - zero) * step)
    layer = gemm.WQLinear_GEMM.from_linear(
        linear, 4, 32, scales=scales.T.contiguous(), zeros=zeros.T.contiguous()
    )
    values = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, 32)
    return dict(layer.state_dict()), values.T


def save_packed(folder_name: str, settings: dict[str, Any], pack: Packer) -> None:
    model = LlamaForCausalLM(LlamaConfig(**TINY_CONFIG)).eval()
    randomize(model, seed=2)
    model.half().float()
    model.model.rotary_emb = type(model.model.rotary_emb)(model.config)
    tensors = {name: values.half() for name, values in model.state_dict().items()}
    for name, module in model.named_modules():
        if name.endswith("_proj"):
            stored, module.weight.data = pack(name.rpartition(".")[2], module)
            del tensors[name + ".weight"]
            tensors |= {f"{name}.{part}": values.contiguous() for part, values in stored.items()}
    folder = new_folder(folder_name, "config.json", CONFIG | {"quantization_config": settings})
    save_file(tensors, folder / "model.safetensors")
    write_checksums(folder, dict(model.named_parameters()))
    write_golden(folder, model(random_tokens()).logits, {})


def as_torch(array: Any) -> torch.Tensor:
    return torch.tensor(np.array(array.astype(mx.float32)))


def save_mlx(folder: Path) -> None:
    config = CONFIG | {"tie_word_embeddings": True}
    source = LlamaForCausalLM(LlamaConfig(**TINY_CONFIG, tie_word_embeddings=True))
    randomize(source, seed=3)
    model = llama.Model(llama.ModelArgs.from_dict(config))
    model.load_weights(
        [(name, mx.array(p.detach().numpy())) for name, p in source.named_parameters()]
    )
    model.set_dtype(mx.bfloat16)
    widths = BITS | {"o_proj": 5, "embed_tokens": 6}

    def settings_of(path: str, _module: Any) -> bool | dict[str, int]:
        name = path.rpartition(".")[2]
        return {"bits": widths[name], "group_size": 64} if name in widths else name != "up_proj"

    model, config = mlx_lm.utils.quantize_model(model, config, 32, 4, quant_predicate=settings_of)
    folder.mkdir(exist_ok=True)
    mlx_lm.utils.save_model(folder, model)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")

    model, _ = mlx_lm.utils.load_model(folder)
    model.set_dtype(mx.float32)
    logits = as_torch(model(mx.array(random_tokens().numpy())))
    values = tree_flatten(mlx_lm.utils.dequantize_model(model).parameters())
    write_checksums(folder, {name: as_torch(array) for name, array in values})
    write_golden(folder, logits, {})


def main() -> None:
    torch.set_grad_enabled(False)
    gptq = {"quant_method": "gptq", "bits": 4, "desc_act": False}
    gptq["dynamic"] = {f"+:.*{name}": {"bits": bits} for name, bits in BITS.items()}
    for name, layers, group_size, symmetric in (
        ("gptq", qlinear_torch_zp, 64, False),
        ("gptq_v2", qlinear_torch, 32, True),
    ):
        settings = gptq | {"checkpoint_format": name, "group_size": group_size, "sym": symmetric}
        save_packed(name, settings, gptq_packer(layers, group_size, symmetric))
    awq = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"}
    save_packed("awq", awq | {"zero_point": True}, pack_awq)
    save_mlx(CHECKPOINTS / "mlx")


if __name__ == "__main__":
    main()
