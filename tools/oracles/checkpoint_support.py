"""What the scripts that save other tools' checkpoints share."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]

CHECKPOINTS = Path(__file__).resolve().parents[2] / "testdata" / "checkpoints"
VOCABULARY = 48
WIDTH = 64
MLP_WIDTH = 96
HEADS = 4
KV_HEADS = 2
GROUP = 32
KEY = "model.layers.0.self_attn.k_proj.weight"

TINY_CONFIG: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": MLP_WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
}


def randomize(model: torch.nn.Module, seed: int, deviation: float = 0.15) -> None:
    """Gives gains and biases a spread too, since ones and zeros hide mistakes."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        mean = 1.0 if "norm" in name else 0.0
        parameter.data.normal_(mean, 0.2 if mean else deviation, generator=generator)


def cast_parameters(model: torch.nn.Module, dtype: torch.dtype) -> None:
    """Unlike Module.to, it leaves RoPE's tables exact."""
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)


def random_tokens(count: int = 16, vocabulary: int = VOCABULARY) -> torch.Tensor:
    return torch.randint(vocabulary, (1, count), generator=torch.Generator().manual_seed(0))


def split_pairs(rows: torch.Tensor, head_size: int) -> torch.Tensor:
    """From Meta's order of a query's or key's rows to that of transformers."""
    return rows.unflatten(0, (-1, head_size // 2, 2)).transpose(1, 2).flatten(0, 2)


def dequantized(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    scales = scales.float().reshape(len(codes), -1)
    return codes.float() * scales.repeat_interleave(codes.shape[1] // scales.shape[1], 1)


def new_folder(name: str, file: str, config: dict[str, Any]) -> Path:
    folder = CHECKPOINTS / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(json.dumps(config, indent=2) + "\n")
    return folder


def write_golden(folder: Path, logits: torch.Tensor, weights: Tensors) -> None:
    """Records the logits of random_tokens(), and the values of some weights under Ingot's names."""
    tensors = {name: values.float().contiguous() for name, values in weights.items()}
    tensors |= {"tokens": random_tokens()[0].int(), "logits": logits[0].float()}
    save_file(tensors, folder / "golden.safetensors")


def write_checksums(folder: Path, weights: Tensors) -> None:
    """Records every value in a few bytes: the CRC-32 of each weight as f32, with no -0."""
    sums = {
        name: zlib.crc32((values.detach().float() + 0.0).contiguous().numpy().tobytes())
        for name, values in sorted(weights.items())
    }
    (folder / "checksums.json").write_text(json.dumps(sums, indent=2) + "\n")
