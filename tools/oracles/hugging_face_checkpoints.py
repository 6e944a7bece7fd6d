"""Saves tiny compressed-tensors folders and PyTorch files in testdata/checkpoints.

Usage: python tools/oracles/hugging_face_checkpoints.py
"""

import copy
import json
from pathlib import Path
from typing import Any

import checkpoint_support as support
import torch
from checkpoint_support import GROUP, TINY_CONFIG
from compressed_tensors import quantization as ct
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization.lifecycle.forward import forward_quantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file
from torchao.quantization.qat import Int8DynActInt4WeightQATQuantizer
from transformers import LlamaConfig, LlamaForCausalLM

# The largest activation that static grids are fitted to.
INPUT_RANGE = torch.tensor([8.0])


def tiny_llama(**changes: Any) -> LlamaForCausalLM:
    model = LlamaForCausalLM(LlamaConfig(**TINY_CONFIG | changes)).eval()
    support.randomize(model, seed=4)
    return model


def scheme(preset: str, targets: str = "Linear", **weights: Any) -> ct.QuantizationScheme:
    result = ct.preset_name_to_scheme(preset, [targets])
    result.weights = result.weights.model_copy(update=weights)
    return result


def extremes(weight: torch.Tensor, args: ct.QuantizationArgs) -> tuple[torch.Tensor, torch.Tensor]:
    rows, columns = weight.shape
    height, length = {"tensor": (rows, columns), "channel": (1, columns)}.get(
        args.strategy, args.block_structure or (1, args.group_size)
    )
    blocks = weight.unflatten(0, (-1, height)).unflatten(2, (-1, length))
    return blocks.amin((1, 3)), blocks.amax((1, 3))


def calibrate(layer: torch.nn.Module) -> None:
    """Fits each grid that the layer stores to a plain minimum and maximum."""
    grids = layer.quantization_scheme
    for role, args in (("weight", grids.weights), ("input", grids.input_activations)):
        low, high = (
            extremes(layer.weight, args) if role == "weight" else (-INPUT_RANGE, INPUT_RANGE)
        )
        overall = getattr(layer, f"{role}_global_scale", None)
        if overall is not None:
            overall.copy_(generate_gparam(low.min(), high.max()))
        if hasattr(layer, f"{role}_scale"):
            values = calculate_qparams(low, high, args, overall)
            for part, value in zip(("scale", "zero_point"), values, strict=True):
                stored = getattr(layer, f"{role}_{part}")
                stored.copy_(value.reshape(stored.shape))


def calibrated_llama(groups: list[ct.QuantizationScheme], dtype: torch.dtype) -> LlamaForCausalLM:
    model = tiny_llama()
    support.cast_parameters(model, dtype)
    config = ct.QuantizationConfig(
        config_groups={f"group_{i}": group for i, group in enumerate(groups)}, ignore=["lm_head"]
    )
    ct.apply_quantization_config(model, config)
    for layer in model.modules():
        if hasattr(layer, "quantization_scheme"):
            calibrate(layer)
    return model


def write_compressed(name: str, groups: list[ct.QuantizationScheme], dtype: torch.dtype) -> None:
    model = calibrated_llama(groups, dtype)
    simulated = copy.deepcopy(model)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    folder = support.CHECKPOINTS / name
    model.save_pretrained(folder)
    compressor.update_config(folder)
    (folder / "generation_config.json").unlink()
    if dtype == torch.float32:
        # The library's decompressor would round 4-bit floats to bf16, and its simulation does not.
        model, layer = simulated, simulated.get_submodule(support.KEY.removesuffix(".weight"))
        key = forward_quantize(layer, layer.weight, "weight", layer.quantization_scheme.weights)
    else:
        # In f32, products of a code and a scale are exact.
        for parameter in model.parameters():
            if parameter.dtype == dtype:
                parameter.data = parameter.data.float()
        compressor.decompress_model(model)
        key = model.state_dict()[support.KEY]
    support.write_golden(folder, model(support.random_tokens()).logits, {support.KEY: key})


def write_uncompressed() -> None:
    """A bf16 model with another grid in each layer, saved before and after it is compressed."""
    groups = [
        scheme("W4A16", "re:.*q_proj", group_size=GROUP),
        scheme("W4A16_ASYM", "re:.*k_proj", group_size=GROUP),
        scheme("W8A8", "re:.*v_proj"),
        scheme("FP8", "re:.*o_proj"),
        scheme("NVFP4", "re:.*gate_proj"),
        scheme("MXFP4A16", "re:.*up_proj"),
        scheme("FP8_DYNAMIC", "re:.*down_proj", strategy="block", block_structure=[32, 32]),
    ]
    model = calibrated_llama(groups, torch.bfloat16)
    for layer in model.modules():
        if hasattr(layer, "quantization_scheme"):
            layer.quantization_status = ct.QuantizationStatus.FROZEN
    for name in ("frozen", "frozen_packed"):
        is_dense = name == "frozen"
        compressor = ModelCompressor.from_pretrained_model(
            saved := copy.deepcopy(model), quantization_format="dense" if is_dense else None
        )
        if not is_dense:
            compressor.compress_model(saved)
        folder = support.CHECKPOINTS / f"compressed_{name}"
        saved.save_pretrained(folder)
        compressor.update_config(folder)
        (folder / "generation_config.json").unlink()
    # The packed codes are those that a forward pass of the uncompressed model rounds to.
    compressor.decompress_model(saved)
    for name, layer in model.named_modules():
        if grids := getattr(layer, "quantization_scheme", None):
            rounded = forward_quantize(layer, layer.weight, "weight", grids.weights)
            assert torch.equal(rounded, saved.get_submodule(name).weight), name


def write_sharded_qat() -> None:
    """A tied model after torchao's prepare, in shards, beside what torchao converts it to."""
    model = tiny_llama(tie_word_embeddings=True).bfloat16()
    quantizer = Int8DynActInt4WeightQATQuantizer(GROUP, precision=torch.bfloat16)
    state = quantizer.prepare(model).state_dict()
    folder = support.CHECKPOINTS / "torchao_qat"
    model.config.save_pretrained(folder)
    shards = {name: f"pytorch_model-0000{1 + ('mlp' in name)}-of-00002.bin" for name in state}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    for file in set(shards.values()):
        torch.save({name: state[name] for name in state if shards[name] == file}, folder / file)
    torch.save(quantizer.convert(model).state_dict(), folder / "converted.pt")


def write_layouts(folder: Path) -> None:
    """The ways in which a file can describe a tensor, beside the same tensors as safetensors."""
    base = torch.arange(120.0).reshape(4, 5, 6)
    tensors = {
        "whole": base,
        "offset": base[2],
        "permuted": base.permute(2, 0, 1),
        "stepped": base[1:, ::2, 1:4],
        "scalar": base[1, 2, 3],
        "empty": base[:0],
        "parameter": torch.nn.Parameter(base[0].bfloat16()),
        "fp8": base[0].to(torch.float8_e4m3fn),
        "wide": torch.tensor([-(2**40), 7]),
    }
    folder.mkdir(exist_ok=True)
    wrapped = {"step": 2**70, "loss": 0.5, "tags": ["é", None, True], "model": tensors}
    torch.save(wrapped, folder / "protocol2.pt")
    torch.save(tensors, folder / "protocol4.pt", pickle_protocol=4)
    torch.save(torch.nn.Linear(1, 1), folder / "module.pt")
    copies = {name: x.clone(memory_format=torch.contiguous_format) for name, x in tensors.items()}
    save_file(copies, folder / "golden.safetensors")


def main() -> None:
    torch.set_grad_enabled(False)
    for name, groups in {
        "w4a16": [scheme("W4A16", group_size=GROUP)],
        "w4a16_asym": [scheme("W4A16_ASYM", group_size=GROUP)],
        "w8a8": [scheme("W8A8")],
        "fp8": [scheme("FP8")],
        "nvfp4": [scheme("NVFP4")],
        "mixed": [
            scheme("FP8_DYNAMIC"),
            scheme("W8A16", "re:.*k_proj$", group_size=GROUP),
            scheme("MXFP4A16", r"re:.*mlp\.up_proj"),
            scheme("FP8_DYNAMIC", "re:.*down", strategy="block", block_structure=[32, 32]),
        ],
    }.items():
        dtype = torch.float32 if name in ("nvfp4", "mixed") else torch.bfloat16
        write_compressed(f"compressed_{name}", groups, dtype)
    write_uncompressed()
    write_sharded_qat()
    write_layouts(support.CHECKPOINTS / "layouts")


if __name__ == "__main__":
    main()
