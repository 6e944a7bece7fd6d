"""Saves tokenizers of testdata/tokenizers again, in version 2.0 of their format.

Usage: python tools/oracles/tokenizer_version_2.py testdata/tokenizers

It needs tokenizers 1.0.1, which transformers does not accept, so install that apart. The script
checks that this release gives the ids and texts of each golden file, so both versions share those.
"""

import argparse
import json
from pathlib import Path

from tokenizers import Tokenizer

NAMES = ("gpt2", "smollm2", "llama3", "llama2", "mistral", "metaspace_always")
# Their golden files hold other cases, from subword_golden.py, and so are not checked here.
ENCODERS = ("word_piece", "unigram")


def check(tokenizer: Tokenizer, golden: Path) -> None:
    compiled = tokenizer.compile()
    for line in golden.read_bytes().splitlines():
        case = json.loads(line)
        decoded = compiled.decode(case["ids"], skip_special_tokens=False)
        assert decoded == case.get("decoded", case.get("text")), (golden, case["name"])
        if "text" in case:
            encoding = compiled.encode(
                case["text"],
                add_special_tokens=case["post_process"],
                encode_special_tokens=not case["parse_special"],
            )
            assert encoding.ids == case["ids"], (golden, case["name"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name in NAMES + ENCODERS:
        saved = json.loads(Tokenizer.from_file(folder / f"{name}.json").to_str())
        text = json.dumps(saved, ensure_ascii=False, separators=(",", ":")) + "\n"
        if name in NAMES:
            check(Tokenizer.from_str(text), folder / f"{name}.golden.jsonl")
        (folder / f"{name}.v2.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
