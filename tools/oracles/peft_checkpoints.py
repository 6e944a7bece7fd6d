"""Saves PEFT adapters of the tiny models in testdata/checkpoints, with the logits that peft gives.

Usage: python tools/oracles/peft_checkpoints.py
"""

import os
import shutil
from pathlib import Path
from typing import Any

import checkpoint_support as support
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

# By name: the base model, how many rows its embedding gains, and the adapter's configuration.
ADAPTERS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "peft_patterns": (
        "tiny_llama",
        0,
        {
            "target_modules": ["q_proj", "v_proj", "down_proj"],
            "use_rslora": True,
            "rank_pattern": {"v_proj": 3},
            "alpha_pattern": {r"^model\.layers\.1\..*\.q_proj": 20, "proj": 1},
            "modules_to_save": ["input_layernorm"],
        },
    ),
    "peft_dora": (
        "tiny_llama",
        0,
        {"target_modules": ["k_proj", "embed_tokens"], "use_dora": True},
    ),
    "peft_tied": (
        "tiny_llama",
        0,
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
    ),
    "peft_tokens": (
        "tiny_llama",
        2,
        {"target_modules": ["o_proj"], "trainable_token_indices": [301, 5, 300]},
    ),
    "peft_head": ("tiny_llama", 2, {"target_modules": ["o_proj"], "modules_to_save": ["lm_head"]}),
    "peft_gpt2": (
        "tiny_gpt2",
        0,
        {"target_modules": ["c_attn", "c_proj"], "bias": "lora_only", "lora_bias": True},
    ),
    # These can also be applied at run time. Each family stacks, or names, its layers otherwise.
    "peft_apart_gpt2": ("tiny_gpt2", 0, {"target_modules": ["c_attn", "c_fc"], "use_rslora": True}),
    "peft_apart_phi3": ("tiny_phi3", 0, {"target_modules": "all-linear"}),
    "peft_apart_qwen35": ("tiny_qwen35", 0, {"target_modules": "all-linear"}),
}


def save_adapter(folder: Path, base: str, new_rows: int, settings: dict[str, Any]) -> None:
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    rows = model.config.vocab_size + new_rows
    model.resize_token_embeddings(rows, mean_resizing=False)
    adapted = get_peft_model(model, LoraConfig(**{"r": 2, "lora_alpha": 5} | settings)).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    # The base's own type changes none of its weights.
    support.cast_parameters(adapted, AutoConfig.from_pretrained(base).dtype)
    shutil.rmtree(folder, ignore_errors=True)
    adapted.save_pretrained(
        folder, save_embedding_layers=settings.get("modules_to_save") == ["lm_head"]
    )
    (folder / "README.md").unlink()
    support.cast_parameters(adapted, torch.float32)
    tokens = torch.tensor([[7, 5, rows - 1, 120, 9]])
    with torch.no_grad():
        logits = adapted(tokens).logits[0, -1]
    save_file({"tokens": tokens[0].int(), "logits": logits.clone()}, folder / "golden.safetensors")


def main() -> None:
    # An adapter names its base by the path that it was loaded from.
    os.chdir(support.CHECKPOINTS.parent)
    for name, adapter in ADAPTERS.items():
        save_adapter(support.CHECKPOINTS / name, *adapter)


if __name__ == "__main__":
    main()
