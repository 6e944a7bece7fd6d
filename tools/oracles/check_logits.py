"""Compares Ingot's f32 logits with those of transformers, on the first 512 tokens of a text.

Usage: python tools/oracles/check_logits.py INGOT_BINARY MODEL TEXT_FILE

MODEL is a hub id or a Hugging Face folder. The exit status is 1 if the logits disagree.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load
from transformers import AutoModelForCausalLM

MAX_TOKENS = 512
ABSOLUTE_TOLERANCE = 1e-3
# GPT-2's logits are in the hundreds, where f32 rounding alone comes near the absolute tolerance.
GPT2_RELATIVE_TOLERANCE = 1e-4


def run_ingot(binary: str, model: str, text_file: str) -> tuple[torch.Tensor, torch.Tensor, float]:
    """Returns the tokens, logits and perplexity of `ingot eval`."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "logits.safetensors"
        command = [binary, "eval", model, "--data", text_file, "--dtype", "f32"]
        command += ["--max-tokens", str(MAX_TOKENS), "--save-logits", str(output), "--json"]
        try:
            result = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"ingot eval failed: {error}") from error
        saved = load(output.read_bytes())
    return saved["tokens"].long(), saved["logits"], float(json.loads(result.stdout)["perplexity"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    parser.add_argument("model")
    parser.add_argument("text_file")
    arguments = parser.parse_args()

    tokens, logits, perplexity = run_ingot(
        arguments.ingot_binary, arguments.model, arguments.text_file
    )
    model = AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=torch.float32, attn_implementation="eager"
    )
    with torch.no_grad():
        expected = model(tokens[None]).logits[0]
    if logits.shape != expected.shape:
        raise SystemExit(f"the logits' shape is {list(logits.shape)}, not {list(expected.shape)}")

    error = float((logits - expected).abs().max())
    largest = float(expected.abs().max())
    expected_perplexity = float(torch.nn.functional.cross_entropy(expected[:-1], tokens[1:]).exp())
    tolerance = ABSOLUTE_TOLERANCE
    if model.config.model_type == "gpt2":
        tolerance = max(tolerance, GPT2_RELATIVE_TOLERANCE * largest)

    print(f"tokens                    {len(tokens)}")
    print(f"largest error             {error:.3g} (tolerance {tolerance:.3g})")
    print(f"largest logit             {largest:.6g}")
    print(f"perplexity, Ingot         {perplexity:.6g}")
    print(f"perplexity, transformers  {expected_perplexity:.6g}")
    if not error <= tolerance:  # Written this way so that NaN fails.
        raise SystemExit("the logits disagree")


if __name__ == "__main__":
    main()
