"""Exports a model as compressed-tensors, and checks the folder with transformers.

Usage: python tools/oracles/check_compressed_tensors.py INGOT_BINARY MODEL TEXT_FILE

MODEL is an .ingot file, or a Hugging Face folder, whose weights are not compared. The exit status
is 1 if a value, a token id or the predictions differ.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from export_checks import compare_predictions, export, first_window, tokenize
from ingot_file import IngotFile
from model_golden import canonical_of, gain_offset
from transformers import AutoModelForCausalLM, AutoTokenizer

GPT2_NAMES = {
    "model.embed_tokens": "transformer.wte",
    "model.embed_positions": "transformer.wpe",
    "model.norm": "transformer.ln_f",
    "model.layers": "transformer.h",
    "input_layernorm": "ln_1",
    "post_attention_layernorm": "ln_2",
    "self_attn.q_proj": "attn.c_attn",
    "self_attn.k_proj": "attn.c_attn",
    "self_attn.v_proj": "attn.c_attn",
    "self_attn.o_proj": "attn.c_proj",
    "mlp.up_proj": "mlp.c_fc",
    "mlp.down_proj": "mlp.c_proj",
}
# The library divides by NVFP4's global scale in bf16, and rounds the product to it again.
NVFP4_TOLERANCE = 2.0**-6


def gpt2_parameter(state: dict[str, Any], name: str) -> Any:
    theirs = name
    for old, new in GPT2_NAMES.items():
        theirs = theirs.replace(old, new)
    tensor = state[theirs].t() if "_proj" in name else state[theirs]
    return tensor.chunk(3)["qkv".index(name.split(".")[-2][0])] if "c_attn" in theirs else tensor


def check_values(model: IngotFile, loaded: Any) -> None:
    state = loaded.state_dict()
    if loaded.config.model_type != "gpt2":
        state = canonical_of(loaded.config)({k: v for k, v in state.items() if v.dim() > 0})
    count = 0
    for name in model.names:
        actual = gpt2_parameter(state, name) if loaded.config.model_type == "gpt2" else state[name]
        if "norm" in name:
            actual = actual.float() + gain_offset(loaded, name)
        expected = torch.from_numpy(model.values(name)).to(loaded.dtype).float().numpy()
        tolerance = NVFP4_TOLERANCE if model.is_nvfp4(name) else 0
        if actual.shape != expected.shape or not np.allclose(
            actual.float().numpy(), expected, tolerance, 0
        ):
            raise SystemExit(f"{name} differs")
        count += expected.size
    rounding = ", but for NVFP4's rounding" if any(map(model.is_nvfp4, model.names)) else ""
    print(f"values       all {count} are the same in {loaded.dtype}{rounding}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("ingot", "model", "text_file"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--context", type=int, default=64)
    parser.add_argument("--largest-kl", type=float, default=0.005)
    arguments = parser.parse_args()
    ingot, model, text_file = arguments.ingot, arguments.model, arguments.text_file

    with tempfile.TemporaryDirectory() as name, torch.no_grad():
        folder = Path(name) / "export"
        export(ingot, model, "compressed-tensors", folder)
        tokenizer = AutoTokenizer.from_pretrained(folder)
        ids = tokenizer(text_file.read_bytes().decode(), verbose=False)["input_ids"]
        if ids != tokenize(ingot, model, text_file):
            raise SystemExit("the token ids differ")
        print(f"token ids    all {len(ids)} are the same")

        loaded, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
        if any(report.values()):
            raise SystemExit(f"transformers reports {report}")
        written = loaded.generate(torch.tensor([ids[:8]]), max_new_tokens=16, do_sample=False)
        print(f"generated    {tokenizer.decode(written[0])!r}")
        # The first forward pass has unpacked the weights.
        if model.is_file():
            check_values(IngotFile(model), loaded)

        tokens, logits = first_window(ingot, model, text_file, arguments.context, Path(name))
        theirs = loaded(torch.from_numpy(tokens).long()[None]).logits[0].float().numpy()
        compare_predictions(logits[:-1], theirs[:-1], tokens[1:], arguments.largest_kl)


if __name__ == "__main__":
    main()
