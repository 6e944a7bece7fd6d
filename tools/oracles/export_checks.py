"""What the checks of both export formats share."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file


def run(*command: str | Path | int) -> str:
    """Returns the program's standard output."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, errors="replace", check=False)
    except OSError as error:
        raise SystemExit(f"cannot run {words[0]}: {error}") from error
    if result.returncode != 0:
        raise SystemExit(f"{' '.join(words)} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def export(ingot: Path, model: Path, format_name: str, output: Path) -> None:
    target = [] if format_name == "gguf" else ["--target", "transformers"]
    print(run(ingot, "export", model, "--format", format_name, "-o", output, *target), end="")


def tokenize(ingot: Path, model: Path, text_file: Path) -> list[int]:
    return list(json.loads(run(ingot, "tokenize", model, "--file", text_file, "--json"))["tokens"])


def first_window(
    ingot: Path, model: Path, text_file: Path, context: int, folder: Path
) -> tuple[Any, Any]:
    """Ingot's tokens and logits for the start of the text."""
    file = folder / "logits.safetensors"
    limits: list[str | int] = ["--context", context, "--max-tokens", context]
    run(ingot, "eval", model, "--data", text_file, *limits, "--save-logits", file)
    saved = load_file(file)
    return saved["tokens"], saved["logits"]


def log_softmax(logits: Any) -> Any:
    shifted = logits.astype("f8") - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def compare_predictions(ours: Any, theirs: Any, targets: Any, largest_kl: float) -> None:
    """Takes the logits that predict each target, and ends the program if they disagree."""
    ours, theirs = log_softmax(ours), log_softmax(theirs)
    kl = float((np.exp(ours) * (ours - theirs)).sum(axis=-1).mean())
    our_perplexity, their_perplexity = (
        np.exp(-side[np.arange(len(targets)), targets].mean()) for side in (ours, theirs)
    )
    print(
        f"predictions  KL {kl:.2g} (at most {largest_kl:g}) over {len(targets)} tokens; "
        f"perplexity {their_perplexity:.5g} there and {our_perplexity:.5g} in Ingot"
    )
    if not kl <= largest_kl:  # Written this way so that NaN fails.
        raise SystemExit("the predictions disagree")
