"""Times whole runs of `ingot generate` by turns, and prints the median ratios.

Usage: python tools/benchmarks/generation.py INGOT_BINARY start MODEL LLAMA_BENCH
       python tools/benchmarks/generation.py INGOT_BINARY lookup CHAT_MODEL PASSAGE_FILE
       python tools/benchmarks/generation.py INGOT_BINARY draft CHAT_MODEL DRAFT_MODEL

`start` goes from the start of the process to its end after one token, beside a llama-bench that
decodes one token of the GGUF export without a warm-up. `lookup` and `draft` compare greedy answers
with and without that flag; their times include reading the prompt.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

THREADS = "2"
QUESTIONS = {
    "advice": "How should I prepare for a job interview?",
    "code": "Write a Python function that merges two sorted lists.",
    "email": "Write an email to my landlord about a broken heater.",
    "explain": "Explain why the sky is blue.",
    "sum": "A train covers 180 km in 2.5 hours. How far does it go in 4 hours? Show the steps.",
    "story": "Write a story about a lighthouse keeper.",
}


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


def time_start(generate: list[str], llama_bench: str, count: int) -> None:
    binary, _, model = generate[:3]
    with tempfile.TemporaryDirectory() as folder:
        gguf = str(Path(folder) / "model.gguf")
        output_of([binary, "export", model, "--format", "gguf", "-o", gguf])
        ours = [*generate, "--prompt", "Hello", "--max-tokens", "1"]
        theirs = [llama_bench, "-m", gguf, "-t", THREADS, "-p", "0", "-n", "1", "-r", "1"]
        is_mainline = b"--no-warmup" in output_of([llama_bench, "--help"])
        theirs += ["--no-warmup"] if is_mainline else ["-w", "0"]
        pairs = [(seconds_of(ours), seconds_of(theirs)) for _ in range(count + 1)]
    print("Ingot and the peer:", ratio_text(pairs[1:]))  # The first fills the file cache.


def time_guessing(generate: list[str], flags: list[str], tasks: dict[str, str], pairs: int) -> None:
    rounds = [(0.0, 0.0)] * pairs
    for name, task in tasks.items():
        command = [*generate, "--chat", "--prompt", task, "--max-tokens", "200"]
        command += ["--temperature", "0"]
        times = []
        for _ in range(pairs):
            plain, guessed = (json.loads(output_of(command + more)) for more in ([], flags))
            if plain["tokens"] != guessed["tokens"]:
                raise SystemExit(f"{name}: {flags[0]} changed the text")
            times.append((plain["seconds"], guessed["seconds"]))
        rounds = [(a + c, b + d) for (a, b), (c, d) in zip(rounds, times, strict=True)]
        print(
            f"{name}, {len(plain['tokens'])} tokens, {guessed['right_guesses']} of "
            f"{guessed['guessed_tokens']} guesses right; without and with: {ratio_text(times)}"
        )
    print("All together:", ratio_text(rounds))


def tasks_on(passage: str) -> dict[str, str]:
    return {
        "repeat": f"Repeat the following text exactly, word for word.\n\n{passage}",
        "edit": f"Rewrite this text with the spelling mistakes fixed.\n\n{passage}",
    } | {name: QUESTIONS[name] for name in ("story", "explain")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    parser.add_argument("test", choices=["start", "lookup", "draft"])
    parser.add_argument("model")
    parser.add_argument("path")
    parser.add_argument("--pairs", type=int, default=7)
    arguments = parser.parse_args()
    generate = [arguments.ingot_binary, "generate", arguments.model, "--threads", THREADS, "--json"]
    if arguments.test == "start":
        time_start(generate, arguments.path, arguments.pairs)
    elif arguments.test == "draft":
        time_guessing(generate, ["--draft", arguments.path], QUESTIONS, arguments.pairs)
    else:
        passage = Path(arguments.path).read_text(encoding="utf-8-sig").strip()
        time_guessing(generate, ["--lookup"], tasks_on(passage), arguments.pairs)


if __name__ == "__main__":
    main()
