"""Prints a Markdown table of every preset's size, quality and speed on one model.

Usage: python3 tools/benchmarks/scheme_table.py INGOT_BINARY MODEL CALIBRATION_TEXT SCORING_TEXT
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

# Each preset with its own method, and the default preset with plain rounding too.
ROWS = [
    "w4a8",
    "w4a8 --method rtn",
    "8da4w",
    "int8wo",
    "int8dq",
    "int4wo",
    "int8",
    "int8_sq",
    "fp8",
    "fp8_real_quant",
    "fp8_blockwise_real_quant",
    "int4",
    "int4_awq",
    "w4a8_awq",
    "fp4",
    "mxfp4",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("ingot_binary", "model", "calibration_text", "scoring_text"):
        parser.add_argument(name)
    parser.add_argument("--calib-size", default="64", help="windows to calibrate on")
    parser.add_argument("--max-tokens", default="8192", help="tokens to score")
    arguments = parser.parse_args()

    def ingot(*words: str) -> dict[str, Any]:
        command = [arguments.ingot_binary, *words, "--json"]
        result: dict[str, Any] = json.loads(subprocess.check_output(command))
        return result

    def print_row(label: str, method: str, model: str) -> None:
        scoring = ["--data", arguments.scoring_text, "--max-tokens", arguments.max_tokens]
        if model != arguments.model:
            scoring += ["--reference", arguments.model]
        score = ingot("eval", model, *scoring)
        speed = ingot("bench", "model", model)
        print(
            f"| {label} | {method} | {ingot('inspect', model)['bytes'] / 1e6:.0f} "
            f"| {score.get('kl', 0):.4f} | {score['perplexity']:.2f} "
            f"| {speed['prefill_tokens_per_s']:.0f} | {speed['decode_tokens_per_s']:.0f} |",
            flush=True,
        )

    print("| Preset | Method | MB | KL | Perplexity | Prefill, tokens/s | Decode, tokens/s |")
    print("|---|---|---|---|---|---|---|")
    print_row("float", "", arguments.model)
    calibration = ["--data", arguments.calibration_text, "--calib-size", arguments.calib_size]
    with tempfile.TemporaryDirectory() as folder:
        output = str(Path(folder) / "model.ingot")
        for row in ROWS:
            made = ingot(
                "quantize", arguments.model, "-o", output, *calibration, "--scheme", *row.split()
            )
            print_row(f"`{made['scheme']}`", f"`{made['method']}`", output)


if __name__ == "__main__":
    main()
