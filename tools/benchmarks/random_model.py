"""Writes a Hugging Face folder in the shape of Llama 3.2 1B, with random bf16 weights.

It serves measurements of speed and memory, and needs the libraries of tools/oracles.

Usage: python tools/benchmarks/random_model.py FOLDER TOKENIZER_JSON
"""

import argparse
import shutil
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, LlamaConfig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tokenizer_json", type=Path)
    arguments = parser.parse_args()
    config = LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=128256,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(arguments.folder)
    shutil.copyfile(arguments.tokenizer_json, arguments.folder / "tokenizer.json")


if __name__ == "__main__":
    main()
