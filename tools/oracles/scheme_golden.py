"""Writes the codes and scales that torchao, optimum-quanto and ModelOpt give for seeded tensors.

Usage: python tools/oracles/scheme_golden.py [TESTDATA_DIR]

Each case NAME quantizes `weight`, or `input` if its name ends so, in f32 on the CPU:

  NAME.codes         I8 [rows, columns]: a signed integer (unsigned int4 less 8), an E4M3 byte or
                     an E2M1 nibble. Fewer columns than the source has mean its first ones.
  NAME.scales        F32 [rows, groups]. A scale that several rows share is repeated.
  NAME.offsets       F32 [rows, groups], if asymmetric: value = code * scale + offset.
  NAME.shifts        F32 [rows, groups], for quanto's int4: value = (code + 8) * scale - shift.
  NAME.tensor_scale  F32 [1], for NVFP4: value = code * scale * tensor_scale.

Where a library divides zero by zero, what it gives is kept.
"""

import argparse
import copy
from pathlib import Path
from typing import Any

import modelopt.torch.quantization as mtq
import torch
import torchao.quantization as ao
from modelopt.torch.export import quant_utils as export
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from optimum import quanto
from safetensors.torch import save_file
from torchao.prototype.mx_formats.kernels import unpack_uint4
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.quantization.quant_primitives import (
    _choose_qparams_affine_tinygemm,
    _quantize_affine_tinygemm,
)
from torchao.quantization.quantize_.common import _choose_quant_func_and_quantize_tensor

Tensors = dict[str, torch.Tensor]

OUTPUTS = 130
INPUTS = 320
TOKENS = 7
GROUP = 128
WHOLE_GROUPS = INPUTS // GROUP * GROUP  # The columns kept for a library that has no short group.
MXFP4_BLOCK = 32
NVFP4_BLOCK = 16
W4A8_ROWS = 16


def make_weight(generator: torch.Generator) -> torch.Tensor:
    weight = torch.randn(OUTPUTS, INPUTS, generator=generator)
    weight[:16] *= torch.logspace(-4, 0, 16)[:, None]
    weight[16:] *= 0.02 + torch.rand(OUTPUTS - 16, 1, generator=generator)
    # With so few significant bits, many values fall on or beside a tie between two codes. The
    # extremes here and in the input make per-tensor scales that tell x / s from x * (1 / s).
    weight[16:64] = weight[16:64].bfloat16().float()
    weight[16, 9] = -6.5

    # Exact ties: these extremes make the scale 1/32 under one rule after another.
    for row, extreme in enumerate((127.5, 127.0, 7.5, 7.0, 6.0), start=64):
        steps = 2 if extreme > 7 else 4
        limit = int(steps * extreme)
        weight[row] = torch.randint(-limit, limit + 1, (INPUTS,), generator=generator) / steps / 32
        weight[row, 0::16] = extreme / 32
        weight[row, 1::16] = -extreme / 32

    weight[70] = 0.0
    weight[71, :GROUP] = 0.3
    weight[72] = weight[72].abs() + 0.25
    weight[73] = -weight[73].abs() - 0.25
    # Scales under f32's epsilon, which tell one floor from another.
    weight[74] *= 1e-6
    weight[75] *= 1e-9
    # A whole tile, and so whole groups and blocks of rows that are not zero.
    weight[GROUP:, GROUP : 2 * GROUP] = 0.0
    return weight


def make_input(generator: torch.Generator) -> torch.Tensor:
    x = torch.randn(TOKENS, INPUTS, generator=generator)
    x[1:3] = (2 * x[1:3]).bfloat16().float()
    x[1, 77] = 9.5
    x[3] = -x[3].abs() - 0.5
    x[3, 32:64] = 0.0
    x[4] = 0.0
    x[5] *= 1e-6
    # Exact ties at a per-token scale of 1/16.
    x[6] = torch.randint(-255, 256, (INPUTS,), generator=generator) / 32
    x[6, :2] = torch.tensor([-127.5, 127.5]) / 16
    return x


def make_model(weight: torch.Tensor) -> torch.nn.Sequential:
    model = torch.nn.Sequential(torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False))
    model[0].weight.data.copy_(weight)
    return model


def case(name: str, codes: torch.Tensor, scales: torch.Tensor, **others: torch.Tensor) -> Tensors:
    """Names a case's tensors. Codes are one byte each; scales are one in all, or row by row."""
    rows = len(codes)
    scales = scales.float().reshape(1 if scales.numel() == 1 else rows, -1).expand(rows, -1)
    parts = {"codes": codes.view(torch.int8), "scales": scales, **others}
    return {f"{name}.{part}": tensor for part, tensor in parts.items()}


def require_equal(a: torch.Tensor, b: torch.Tensor, what: str) -> None:
    if not torch.equal(a, b):
        raise SystemExit(f"{what} differ")


def torchao_int8(weight: torch.Tensor, x: torch.Tensor) -> Tensors:
    models = make_model(weight), make_model(weight)
    ao.quantize_(models[0], ao.Int8WeightOnlyConfig())
    ao.quantize_(models[1], ao.Int8DynamicActivationInt8WeightConfig())
    only, dynamic = (model[0].weight for model in models)
    require_equal(only.qdata, dynamic.qdata, "The weight codes of int8wo and int8dq")
    require_equal(only.scale, dynamic.scale, "The weight scales of int8wo and int8dq")
    tokens = _choose_quant_func_and_quantize_tensor(x, dynamic.act_quant_kwargs)
    return {
        **case("torchao.int8wo", only.qdata, only.scale),
        **case("torchao.int8dq.input", tokens.qdata, tokens.scale),
    }


def torchao_int4(weight: torch.Tensor) -> Tensors:
    """Calls the two steps of Int4TilePackedTo4dTensor, which itself needs bf16 and a GPU."""
    weight = weight[:, :WHOLE_GROUPS].contiguous()
    block = (1, GROUP)
    scales, offsets = _choose_qparams_affine_tinygemm(
        weight, ao.MappingType.ASYMMETRIC, block, torch.int32, 0, 15
    )
    codes = _quantize_affine_tinygemm(weight, block, scales, offsets, torch.int32, 0, 15)
    return case("torchao.int4wo", codes.to(torch.int8) - 8, scales, offsets=offsets)


def torchao_mxfp4(weight: torch.Tensor) -> Tensors:
    scales, packed = to_mx(weight, torch.float4_e2m1fn_x2, MXFP4_BLOCK)
    return case("torchao.mxfp4", unpack_uint4(packed), scales)


def quanto_frozen(weight: torch.Tensor, qtype: quanto.qtype) -> quanto.QTensor:
    model = make_model(weight)
    quanto.quantize(model, weights=qtype)
    quanto.freeze(model)
    return model[0].weight


def quanto_8bit(name: str, qtype: quanto.qtype, weight: torch.Tensor, x: torch.Tensor) -> Tensors:
    frozen = quanto_frozen(weight, qtype)
    tokens = quanto.quantize_activation(x, qtype, quanto.absmax_scale(x, qtype))
    return {
        **case(name, frozen._data, frozen._scale),
        **case(f"{name}.input", tokens._data, tokens._scale),
    }


def quanto_int4(weight: torch.Tensor) -> Tensors:
    frozen = quanto_frozen(weight[:, :WHOLE_GROUPS], quanto.qint4)
    codes = frozen._data.unpack().reshape(frozen.shape).to(torch.int8) - 8
    scales, shifts = frozen._scale.reshape(OUTPUTS, -1), frozen._shift.reshape(OUTPUTS, -1)
    # quanto's value is q * scale - shift. The offset restates that for q - 8, with one rounding.
    return case("quanto.int4", codes, scales, offsets=8 * scales - shifts, shifts=shifts)


def modelopt_layer(
    preset: dict[str, Any], weight: torch.Tensor, x: torch.Tensor | None = None
) -> torch.nn.Linear:
    """Returns a layer after max calibration. Without `x`, its input stays float."""
    config = copy.deepcopy(preset) | {"algorithm": "max"}
    if x is None:
        config["quant_cfg"].append({"quantizer_name": "*input_quantizer", "enable": False})
    loop = None if x is None else lambda model: model(x)
    return mtq.quantize(make_model(weight), config, loop)[0]


def modelopt_export(layer: torch.nn.Linear) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the packed weight and the scales that a checkpoint would hold."""
    scales = export.get_weight_scaling_factor(layer)
    packed = export.to_quantized_weight(
        layer.weight,
        scales,
        export.get_quantization_format(layer),
        export.get_weight_scaling_factor_2(layer),
        export.get_weight_block_size(layer),
    )
    return packed, scales


def modelopt_8bit(
    name: str, preset: dict[str, Any], weight: torch.Tensor, x: torch.Tensor
) -> Tensors:
    layer = modelopt_layer(preset, weight, x)
    # An export holds the input's scale alone, so the codes come from the packer of weights.
    scale = export.get_activation_scaling_factor(layer).reshape(1)
    codes = export.to_quantized_weight(x, scale, export.get_quantization_format(layer))
    return case(name, *modelopt_export(layer)) | case(f"{name}.input", codes, scale)


def modelopt_fp8_blockwise(weight: torch.Tensor) -> Tensors:
    codes, scales = modelopt_export(modelopt_layer(mtq.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG, weight))
    scales = scales.squeeze().repeat_interleave(GROUP, dim=0)[:OUTPUTS]
    return case("modelopt.fp8_blockwise", codes, scales)


def modelopt_int4(weight: torch.Tensor) -> Tensors:
    layer = modelopt_layer(mtq.INT4_BLOCKWISE_WEIGHT_ONLY_CFG, weight[:, :WHOLE_GROUPS])
    packed, scales = modelopt_export(layer)
    # A byte holds two rows in two's complement, the even one low.
    packed = packed.view(torch.int8)
    codes = torch.stack([packed << 4 >> 4, packed >> 4], dim=1).flatten(0, 1)
    return case("modelopt.int4", codes, scales)


def modelopt_nvfp4(weight: torch.Tensor, x: torch.Tensor) -> Tensors:
    layer = modelopt_layer(mtq.NVFP4_DEFAULT_CFG, weight, x)
    packed, scales = modelopt_export(layer)
    overall = export.get_weight_scaling_factor_2(layer).reshape(1)
    golden = case("modelopt.nvfp4", unpack_uint4(packed), scales, tensor_scale=overall)

    overall = export.get_activation_scaling_factor(layer).reshape(1)
    tokens, scales, _ = NVFP4QTensor.quantize(x, NVFP4_BLOCK, weights_scaling_factor_2=overall)
    codes = unpack_uint4(tokens._quantized_data)
    return golden | case("modelopt.nvfp4.input", codes, scales, tensor_scale=overall)


def modelopt_w4a8(weight: torch.Tensor) -> Tensors:
    """Runs the fake INT4 and E4M3 quantizers in turn, without AWQ's search."""
    layer = modelopt_layer(mtq.W4A8_AWQ_BETA_CFG, weight[:W4A8_ROWS])
    return {"modelopt.w4a8_awq.values": layer.weight_quantizer(layer.weight)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "testdata", nargs="?", type=Path, default=Path(__file__).resolve().parents[2] / "testdata"
    )
    folder = parser.parse_args().testdata / "schemes"
    torch.set_grad_enabled(False)
    generator = torch.Generator().manual_seed(5)
    weight = make_weight(generator)
    x = make_input(generator)

    golden = {"weight": weight, "input": x}
    golden |= torchao_int8(weight, x)
    golden |= torchao_int4(weight)
    golden |= torchao_mxfp4(weight)
    golden |= quanto_8bit("quanto.int8", quanto.qint8, weight, x)
    golden |= quanto_8bit("quanto.float8", quanto.qfloat8, weight, x)
    golden |= quanto_int4(weight)
    golden |= modelopt_8bit("modelopt.int8", mtq.INT8_DEFAULT_CFG, weight, x)
    golden |= modelopt_8bit("modelopt.fp8", mtq.FP8_DEFAULT_CFG, weight, x)
    golden |= modelopt_fp8_blockwise(weight)
    golden |= modelopt_int4(weight)
    golden |= modelopt_nvfp4(weight, x)
    golden |= modelopt_w4a8(weight)
    every_byte = torch.arange(256, dtype=torch.uint8)
    golden["torch.e4m3.values"] = every_byte.view(torch.float8_e4m3fn).float()
    folder.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: tensor.detach().contiguous() for name, tensor in golden.items()},
        folder / "golden.safetensors",
    )


if __name__ == "__main__":
    main()
