"""Times whole runs of `ingot generate` by turns, and prints the median ratios.

Usage: python tools/benchmarks/generation.py INGOT_BINARY start MODEL LLAMA_BENCH
       python tools/benchmarks/generation.py INGOT_BINARY lookup CHAT_MODEL PASSAGE_FILE

`start` goes from the start of the process to its end after one token, beside a llama-bench that
decodes one token of the GGUF export without a warm-up. `lookup` compares greedy ChatML answers with
and without --lookup; its times include reading the prompt.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PAIRS = 7
THREADS = "2"


def output_of(command: list[str]) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    output_of(command)
    return time.perf_counter() - start


def ratio_text(pairs: list[tuple[float, float]]) -> str:
    ratios = [first / second for first, second in pairs]
    first, second = (statistics.median(times) for times in zip(*pairs, strict=True))
    return (
        f"{first:.3f} s against {second:.3f} s: {statistics.median(ratios):.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f})"
    )


def time_start(generate: list[str], llama_bench: str) -> None:
    binary, _, model = generate[:3]
    with tempfile.TemporaryDirectory() as folder:
        gguf = str(Path(folder) / "model.gguf")
        output_of([binary, "export", model, "--format", "gguf", "-o", gguf])
        ours = [*generate, "--prompt", "Hello", "--max-tokens", "1"]
        theirs = [llama_bench, "-m", gguf, "-t", THREADS, "-p", "0", "-n", "1", "-r", "1"]
        is_mainline = b"--no-warmup" in output_of([llama_bench, "--help"])
        theirs += ["--no-warmup"] if is_mainline else ["-w", "0"]
        pairs = [(seconds_of(ours), seconds_of(theirs)) for _ in range(PAIRS + 1)]
    print("Ingot and the peer:", ratio_text(pairs[1:]))  # The first fills the file cache.


def time_lookup(generate: list[str], passage: str) -> None:
    tasks = {
        "repeat": f"Repeat the following text exactly, word for word.\n\n{passage}",
        "edit": f"Rewrite this text with the spelling mistakes fixed.\n\n{passage}",
        "story": "Write a story about a lighthouse keeper.",
        "explain": "Explain why the sky is blue.",
    }
    for name, task in tasks.items():
        prompt = f"<|im_start|>user\n{task}<|im_end|>\n<|im_start|>assistant\n"
        command = [*generate, "--prompt", prompt, "--max-tokens", "200", "--temperature", "0"]
        pairs = []
        for _ in range(PAIRS):
            plain, guessed = (json.loads(output_of(command + more)) for more in ([], ["--lookup"]))
            if plain["tokens"] != guessed["tokens"]:
                raise SystemExit(f"{name}: --lookup changed the text")
            pairs.append((plain["seconds"], guessed["seconds"]))
        print(
            f"{name}, {len(plain['tokens'])} tokens, {guessed['right_guesses']} of "
            f"{guessed['guessed_tokens']} guesses right; without and with: {ratio_text(pairs)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    parser.add_argument("test", choices=["start", "lookup"])
    parser.add_argument("model")
    parser.add_argument("path")
    arguments = parser.parse_args()
    generate = [arguments.ingot_binary, "generate", arguments.model, "--threads", THREADS, "--json"]
    if arguments.test == "start":
        time_start(generate, arguments.path)
    else:
        time_lookup(generate, Path(arguments.path).read_text(encoding="utf-8-sig").strip())


if __name__ == "__main__":
    main()
