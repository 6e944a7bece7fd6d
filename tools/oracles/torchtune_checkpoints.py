"""Saves tiny torchtune models, as its recipes do, in testdata/checkpoints.

Usage: python tools/oracles/torchtune_checkpoints.py

It needs torchtune 0.6.1, and so torchao 0.10.0 in place of the one in requirements.txt.
"""

from typing import Any

import checkpoint_support as support
import torch
from checkpoint_support import GROUP, TINY_CONFIG
from torchtune.models.llama2 import llama2
from torchtune.models.qwen2 import qwen2
from torchtune.training import quantization

SIZES: dict[str, Any] = {
    "vocab_size": support.VOCABULARY,
    "num_layers": 1,
    "num_heads": support.HEADS,
    "num_kv_heads": support.KV_HEADS,
    "embed_dim": support.WIDTH,
    "intermediate_dim": support.MLP_WIDTH,
    "max_seq_len": 64,
    "rope_base": 10000.0,
}
KEY = "layers.0.attn.k_proj"


def record(
    name: str, family: str, model: torch.nn.Module, key: torch.Tensor, tied: bool = False
) -> None:
    config = TINY_CONFIG | {"model_type": family, "tie_word_embeddings": tied}
    folder = support.new_folder(name, "config.json", config)
    torch.save(model.state_dict(), folder / "model-8da4w.pt")
    if family == "llama":
        key = support.split_pairs(key, support.WIDTH // support.HEADS)
    for module in model.modules():
        if hasattr(module, "precision"):
            module.precision = torch.float32
    with torch.no_grad():
        support.write_golden(folder, model.float()(support.random_tokens()), {support.KEY: key})


def write_qat(name: str, family: str, model: torch.nn.Module, dtype: torch.dtype) -> None:
    support.randomize(model, seed=2)
    quantizer = quantization.Int8DynActInt4WeightQATQuantizer(GROUP, precision=dtype)
    support.cast_parameters(model, dtype)
    model = quantizer.prepare(model)
    model(support.random_tokens()).logsumexp(-1).mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    (support.CHECKPOINTS / name).mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), support.CHECKPOINTS / name / "trained.pt")
    model = quantizer.convert(model)
    layer = model.get_submodule(KEY)
    record(name, family, model, support.dequantized(layer.weight, layer.scales), family == "qwen2")


def main() -> None:
    write_qat("torchtune_qat", "llama", llama2(**SIZES), torch.bfloat16)
    model = qwen2(**SIZES, tie_word_embeddings=True)
    write_qat("torchtune_qat_qwen2", "qwen2", model, torch.float32)

    model = llama2(**SIZES)
    support.randomize(model, seed=3)
    model = quantization.Int8DynActInt4WeightQuantizer(GROUP).quantize(model)
    key = model.get_submodule(KEY).weight.original_weight_tensor.dequantize()
    record("torchtune_ptq", "llama", model, key)


if __name__ == "__main__":
    main()
