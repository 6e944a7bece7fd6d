"""Saves a tiny Llama as a GGUF model in two parts, with a matrix of each type that Ingot reads.

Usage: python tools/oracles/gguf_checkpoints.py LLAMA_CPP/lib/libggml-base.so

ggml's own quantizers make the blocks, and the gguf package writes them. The values are those that
the package reads back, and the logits those of transformers on these values.
"""

import ctypes
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from checkpoint_support import (
    CHECKPOINTS,
    TINY_CONFIG,
    random_tokens,
    randomize,
    split_pairs,
    write_checksums,
    write_golden,
)
from transformers import LlamaConfig, LlamaForCausalLM

HEAD_SIZE = 16
# Rows of 256 take any type. Those of the output and down projections have 32 values.
CONFIG = LlamaConfig(
    **TINY_CONFIG
    | {
        "hidden_size": 256,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": HEAD_SIZE,
    }
)
TYPES = {
    "token_embd": "Q3_K",
    "output": "Q6_K",
    "blk.0.attn_q": "Q4_K",
    "blk.0.attn_k": "Q5_K",
    "blk.0.attn_v": "Q2_K",
    "blk.0.attn_output": "Q4_0",
    "blk.0.ffn_gate": "IQ4_XS",
    "blk.0.ffn_up": "NVFP4",
    "blk.0.ffn_down": "Q4_1",
    "blk.1.attn_q": "IQ4_NL",
    "blk.1.attn_k": "BF16",
    "blk.1.attn_v": "F16",
    "blk.1.attn_output": "Q5_0",
    "blk.1.ffn_gate": "Q8_0",
    "blk.1.ffn_up": "MXFP4",
    "blk.1.ffn_down": "Q5_1",
}


def blocks_of(ggml: ctypes.CDLL, values: Any, kind: gguf.GGMLQuantizationType) -> Any:
    blocks = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    source, target = (ctypes.c_void_p(array.ctypes.data) for array in (values, blocks))
    sizes = (ctypes.c_int64(size) for size in (0, *values.shape))
    ggml.ggml_quantize_chunk(int(kind), source, target, *sizes, None)
    return blocks


def write_model(ggml: ctypes.CDLL, model: LlamaForCausalLM, names: Any, file: Path) -> None:
    writer = gguf.GGUFWriter(file, "llama", split_max_tensors=12)
    writer.add_context_length(CONFIG.max_position_embeddings)
    writer.add_embedding_length(CONFIG.hidden_size)
    writer.add_block_count(CONFIG.num_hidden_layers)
    writer.add_feed_forward_length(CONFIG.intermediate_size)
    writer.add_head_count(CONFIG.num_attention_heads)
    writer.add_head_count_kv(CONFIG.num_key_value_heads)
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_layer_norm_rms_eps(CONFIG.rms_norm_eps)
    writer.add_tokenizer_model("none")
    for name, parameter in model.named_parameters():
        place = names.get_name(name.removesuffix(".weight"))
        values = parameter.detach().numpy()
        kind = gguf.GGMLQuantizationType[TYPES.get(place, "F32")]
        stored = blocks_of(ggml, values, kind) if place in TYPES else values
        writer.add_tensor(place + ".weight", stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    folder = CHECKPOINTS / "gguf"
    folder.mkdir(exist_ok=True)
    model = LlamaForCausalLM(CONFIG).eval()
    randomize(model, seed=1, deviation=0.08)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, CONFIG.num_hidden_layers)
    write_model(ctypes.CDLL(sys.argv[1]), model, names, folder / "model.gguf")

    parts = [gguf.GGUFReader(file) for file in folder.glob("*.gguf")]
    stored = {tensor.name: tensor for part in parts for tensor in part.tensors}
    for name, parameter in model.named_parameters():
        tensor = stored[names.get_name(name, try_suffixes=(".weight",))]
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        is_rotated = "q_proj" in name or "k_proj" in name
        parameter.data = split_pairs(values, HEAD_SIZE) if is_rotated else values
    write_checksums(folder, dict(model.named_parameters()))
    with torch.no_grad():
        write_golden(folder, model(random_tokens()).logits, {})


if __name__ == "__main__":
    main()
