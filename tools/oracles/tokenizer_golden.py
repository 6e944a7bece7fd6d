"""Trains small tokenizers, and records what the tokenizers library makes of some texts.

Usage: python tools/oracles/tokenizer_golden.py testdata/tokenizers

Writes NAME.json, a tokenizer.json with the pipeline of that model family, and NAME.golden.jsonl,
with one case on each line.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from check_tokenizer import SAMPLES, added_token_sample
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

VOCABULARY_SIZE = 640

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = LLAMA3_PATTERN.replace(r"\p{N}{1,3}", r"\p{N}")

# Merges learnt from these decide whether a wrong cut would show in the ids.
EMPHASIZED = ("english", "numbers", "code", "spaces", "rare spaces", "repeats")

EXTRA_SAMPLES = {
    "whole word": "an unmergeable word, not unmergeables",
    "stripping": "a \u3000<left> b <right>\n\u00a0c <both>  <both> <right>  <left>\t\tx<right>\t\t",
    "single word": "ore, more ore_ ore\u0301 \u24d0ore 1ore ½ore (ore) ore",
    "overlapping": "<t><t>ab<t>a<t>abc<t",
    "normalized token": "\u1ebf e\u0302\u0301 \u1ea1 a\u0323",
    "literal split": "a.*b.*.*c.d",
}


def train(missing_bytes: str = "") -> dict[str, Any]:
    """Returns the `model` part of a tokenizer.json that has no token for the given ASCII bytes.

    It is trained on uncut text. Its merges therefore cross the boundaries that a pre-tokenizer
    draws, and a wrong boundary changes the ids.
    """
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = byte_level(use_regex=False)
    missing = {tokenizer.pre_tokenizer.pre_tokenize_str(byte)[0][0] for byte in missing_bytes}
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        initial_alphabet=sorted(set(pre_tokenizers.ByteLevel.alphabet()) - missing),
        max_token_length=6,
        show_progress=False,
    )
    texts = [*SAMPLES.values(), *(SAMPLES[name] for name in EMPHASIZED * 3)]
    removal = str.maketrans("", "", missing_bytes)
    tokenizer.train_from_iterator([text.translate(removal) for text in texts], trainer)
    return dict(json.loads(tokenizer.to_str())["model"])


def byte_level(use_regex: bool = True, add_prefix_space: bool = False) -> pre_tokenizers.ByteLevel:
    return pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)


def split_by(pattern: str) -> pre_tokenizers.Sequence:
    return pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level(use_regex=False)]
    )


def assemble(model: dict[str, Any], extra_vocabulary: tuple[str, ...] = ()) -> Tokenizer:
    for token in extra_vocabulary:
        model["vocab"][token] = len(model["vocab"])
    tokenizer = Tokenizer.from_str(json.dumps({"model": model}))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def gpt2() -> Tokenizer:
    tokenizer = assemble(train(), ("<|endoftext|>",))
    tokenizer.add_special_tokens([AddedToken("<|endoftext|>", normalized=True, special=True)])
    tokenizer.pre_tokenizer = byte_level()
    tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def smollm2() -> Tokenizer:
    """Like the real one, it lacks some bytes and drops them."""
    specials = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
    tokenizer = assemble(train(missing_bytes="\x04\x06"), specials)
    tokenizer.add_special_tokens(list(specials))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), byte_level()]
    )
    return tokenizer


def llama3() -> Tokenizer:
    tokenizer = assemble(train() | {"ignore_merges": True}, ("Ġunmergeable",))
    bos = "<|begin_of_text|>"
    tokenizer.add_special_tokens([bos, "<|eot_id|>"])
    tokenizer.pre_tokenizer = split_by(LLAMA3_PATTERN)
    template = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def qwen2() -> Tokenizer:
    tokenizer = assemble(train(), ("Ġunmergeable",))
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<tool_call>", normalized=False)])
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = split_by(QWEN2_PATTERN)
    tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def options() -> Tokenizer:
    """Every supported option that the four families leave out."""
    model = train(missing_bytes="\x04\x06") | {"unk_token": "<unk>", "fuse_unk": True}
    tokenizer = assemble(model, ("<unk>",))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC()])
    tokenizer.add_special_tokens(["<s>", "</s>", "<t>ab"])
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True),
            AddedToken("ore", single_word=True),
            AddedToken("<t>", normalized=False),
            AddedToken("\t\t", normalized=False),
            AddedToken("\u1ebf", normalized=True),
            AddedToken("\u1ea1", normalized=False),
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(".*", "isolated"),
            pre_tokenizers.Digits(individual_digits=False),
            byte_level(add_prefix_space=True),
        ]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in ("<s>", "</s>")],
    )
    return tokenizer


def in_old_spelling(file: dict[str, Any]) -> None:
    """Rewrites a file as early versions of the library wrote it, and as GPT-2's still is."""
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    for key in ("type", "byte_fallback", "ignore_merges"):
        del file["model"][key]
    del file["pre_tokenizer"]["use_regex"]


def golden_case(
    tokenizer: Tokenizer, name: str, text: str, post_process: bool, parse_special: bool
) -> dict[str, Any]:
    tokenizer.encode_special_tokens = not parse_special
    ids = tokenizer.encode(text, add_special_tokens=post_process).ids
    case = {"name": name, "post_process": post_process, "parse_special": parse_special}
    decoded = tokenizer.decode(ids, skip_special_tokens=False)
    return case | {"text": text, "ids": ids} | ({} if decoded == text else {"decoded": decoded})


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n"


def write(folder: Path, build: Callable[[], Tokenizer]) -> None:
    file = json.loads(build().to_str())
    if build is gpt2:
        in_old_spelling(file)
    (folder / f"{build.__name__}.json").write_text(to_json(file), encoding="utf-8")

    tokenizer = Tokenizer.from_str(to_json(file))
    added = added_token_sample(tokenizer)
    samples = SAMPLES | EXTRA_SAMPLES | {"added tokens": added}
    cases = [golden_case(tokenizer, name, text, True, True) for name, text in samples.items()]
    cases.append(golden_case(tokenizer, "no post-processing", added, False, True))
    cases.append(golden_case(tokenizer, "special tokens as text", added, True, False))
    golden = folder / f"{build.__name__}.golden.jsonl"
    golden.write_text("".join(map(to_json, cases)), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for build in (gpt2, smollm2, llama3, qwen2, options):
        write(folder, build)


if __name__ == "__main__":
    main()
