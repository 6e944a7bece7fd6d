"""Writes a Hugging Face folder in the shape of a real model, with random bf16 weights.

It serves measurements of speed and memory, and needs the libraries of tools/oracles.

Usage: python tools/benchmarks/random_model.py FOLDER TOKENIZER_JSON [--shape NAME]
"""

import argparse
import shutil
from pathlib import Path

import torch
from transformers import (
    AutoModelForCausalLM,
    Gemma3TextConfig,
    Gemma4TextConfig,
    Lfm2Config,
    LlamaConfig,
    PreTrainedConfig,
    Qwen3_5TextConfig,
)


def shapes() -> dict[str, PreTrainedConfig]:
    return {
        "llama3.2-1b": LlamaConfig(
            hidden_size=2048,
            intermediate_size=8192,
            num_hidden_layers=16,
            num_attention_heads=32,
            num_key_value_heads=8,
            vocab_size=128256,
            tie_word_embeddings=True,
        ),
        "gemma3-1b": Gemma3TextConfig(
            hidden_size=1152,
            intermediate_size=6912,
            num_hidden_layers=26,
            num_attention_heads=4,
            num_key_value_heads=1,
            vocab_size=262144,
            sliding_window=512,
            max_position_embeddings=32768,
        ),
        "gemma4-e2b": Gemma4TextConfig(
            hidden_size=1536,
            intermediate_size=6144,
            num_hidden_layers=35,
            num_key_value_heads=1,
            layer_types=(["sliding_attention"] * 4 + ["full_attention"]) * 7,
            num_kv_shared_layers=20,
            use_double_wide_mlp=True,
            final_logit_softcapping=30.0,
        ),
        "qwen3.5-0.8b": Qwen3_5TextConfig(
            hidden_size=1024,
            intermediate_size=3584,
            num_hidden_layers=24,
            num_attention_heads=8,
            num_key_value_heads=2,
            linear_num_key_heads=16,
            linear_num_value_heads=16,
            tie_word_embeddings=True,
        ),
        "lfm2.5-1.2b": Lfm2Config(
            hidden_size=2048,
            intermediate_size=12288,
            num_hidden_layers=16,
            num_attention_heads=32,
            num_key_value_heads=8,
            full_attn_idxs=[2, 5, 8, 10, 12, 14],
        ),
    }


def main() -> None:
    configs = shapes()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tokenizer_json", type=Path)
    parser.add_argument("--shape", choices=configs, default="llama3.2-1b")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(configs[arguments.shape], dtype=torch.bfloat16)
    model.save_pretrained(arguments.folder)
    shutil.copyfile(arguments.tokenizer_json, arguments.folder / "tokenizer.json")


if __name__ == "__main__":
    main()
