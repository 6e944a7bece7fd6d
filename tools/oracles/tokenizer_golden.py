"""Trains small tokenizers, and records what the tokenizers library makes of some texts.

Usage: python tools/oracles/tokenizer_golden.py testdata/tokenizers

Writes NAME.json, a tokenizer.json with the pipeline of that model family, and NAME.golden.jsonl,
with one case on each line. A case without a text checks only the decoding of its ids.
"""

import argparse
import json
import random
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
SENTENCEPIECE_SIZE = 512
MARKER = "\u2581"

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = LLAMA3_PATTERN.replace(r"\p{N}{1,3}", r"\p{N}")
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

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

# For the pipelines in which case, or a space at the start, makes a difference.
BOUNDARY_SAMPLES = {
    "case": "TheSmith's ISNtcold \u01c5a \u02b0A A\u0301b .\n/a",
    "one space": " ",
    "leading space": " The smith ",
    "leading newline": "\nThe",
    "markers": f"{MARKER}The{MARKER}{MARKER} smith{MARKER}",
    "spelled byte": "<0x41> <0x0A>",
    "token, word": "<s>The",
    "token, space": "<s> The </s> ",
    "token, newline": "The</s>\nsmith",
    "unknown and fallback": "\x04\x06\x01\x04 \x04\x01\x06",
    "chat": "<s>[INST] Hi [/INST] The smith </s><s>[INST] 2+2?[/INST] 4</s>",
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
    """Every supported option of the byte-level style that the families leave out."""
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


def tekken() -> Tokenizer:
    """Mistral NeMo's."""
    tokenizer = assemble(train() | {"ignore_merges": True})
    tokenizer.add_special_tokens(["<s>", "</s>", "[INST]", "[/INST]"])
    tokenizer.pre_tokenizer = split_by(TEKKEN_PATTERN)
    tokenizer.post_processor = opening_with_bos(tokenizer)
    return tokenizer


def matches_only() -> Tokenizer:
    """The step of Granite 4 and Phi-4, with a pattern that does leave gaps."""
    tokenizer = assemble(train())
    tokenizer.add_special_tokens(["<|end_of_text|>"])
    split = pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}{1,3}|\s+"), "removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, byte_level(use_regex=False)])
    return tokenizer


def opening_with_bos(tokenizer: Tokenizer) -> processors.TemplateProcessing:
    bos = ("<s>", tokenizer.token_to_id("<s>"))
    return processors.TemplateProcessing(single="<s> $A", special_tokens=[bos])


def train_sentencepiece(
    controls: tuple[str, ...] = (), missing_bytes: bytes = b"", normalized: bool = False
) -> Tokenizer:
    """A vocabulary laid out as Llama 2's is, which leaves rare characters to the byte tokens.

    As there, a token has markers only at its start, and none holds a line break.
    """
    specials = ["<unk>", "<s>", "</s>", *controls]
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256) if byte not in missing_bytes]
    alphabet = [MARKER, *map(chr, range(33, 127)), *"éаел金属😀"]
    learner = Tokenizer(models.BPE())
    learner.normalizer = normalizers.Replace(" ", MARKER)
    learner.pre_tokenizer = pre_tokenizers.Split(Regex(f"{MARKER}+[^{MARKER}]*"), "isolated")
    trainer = trainers.BpeTrainer(
        vocab_size=SENTENCEPIECE_SIZE,
        special_tokens=specials + byte_tokens,
        initial_alphabet=alphabet,
        max_token_length=6,
        show_progress=False,
    )
    texts = [*SAMPLES.values(), *(SAMPLES[name] for name in EMPHASIZED * 3)]
    learner.train_from_iterator(
        [" " + "".join(c for c in text if c == " " or c in alphabet) for text in texts], trainer
    )
    fallback = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = assemble(json.loads(learner.to_str())["model"] | fallback)
    tokenizer.add_special_tokens([AddedToken(token, normalized=normalized) for token in specials])
    tokenizer.post_processor = opening_with_bos(tokenizer)
    tokenizer.decoder = marker_decoder(decoders.Strip(" ", left=1))
    return tokenizer


def marker_decoder(*last: decoders.Decoder) -> decoders.Sequence:
    return decoders.Sequence(
        [decoders.Replace(MARKER, " "), decoders.ByteFallback(), decoders.Fuse(), *last]
    )


def marking_normalizer(*first: normalizers.Normalizer) -> normalizers.Sequence:
    return normalizers.Sequence(
        [*first, normalizers.Prepend(MARKER), normalizers.Replace(" ", MARKER)]
    )


def llama2() -> Tokenizer:
    """The old form of the SentencePiece style."""
    tokenizer = train_sentencepiece()
    tokenizer.normalizer = marking_normalizer()
    return tokenizer


def mistral() -> Tokenizer:
    """The new form, with the control tokens of Mistral 7B v0.3."""
    tokenizer = train_sentencepiece(controls=("[INST]", "[/INST]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def gemma3() -> Tokenizer:
    tokenizer = train_sentencepiece(controls=("<start_of_turn>", "<end_of_turn>"))
    tokenizer.add_tokens(
        [AddedToken(text, normalized=False) for text in ("\n", "\n\n", MARKER * 3)]
    )
    tokenizer.normalizer = normalizers.Replace(" ", MARKER)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = marker_decoder()
    return tokenizer


def prepend_options() -> Tokenizer:
    """The old form with normalized added tokens, and with bytes that have no token."""
    tokenizer = train_sentencepiece(missing_bytes=b"\x04\x06\xa4", normalized=True)
    tokenizer.normalizer = marking_normalizer(normalizers.NFC())
    tokenizer.add_tokens([AddedToken("<both>", lstrip=True, rstrip=True, normalized=False), "a b"])
    return tokenizer


def metaspace_always() -> Tokenizer:
    """The defaults of Metaspace, with its own decoder and no byte fallback."""
    tokenizer = train_sentencepiece()
    tokenizer.model.byte_fallback = False
    tokenizer.model.fuse_unk = False
    tokenizer.add_tokens(["<t>", "a b"])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def metaspace_never() -> Tokenizer:
    tokenizer = train_sentencepiece()
    tokenizer.model.ignore_merges = True
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.decoder = marker_decoder()
    return tokenizer


BYTE_LEVEL = (gpt2, smollm2, llama3, qwen2, options, tekken, matches_only)
SENTENCEPIECE = (llama2, mistral, gemma3, prepend_options, metaspace_always, metaspace_never)


def with_old_metaspace(file: dict[str, Any]) -> None:
    for stage in ("pre_tokenizer", "decoder"):
        file[stage] = {"type": "Metaspace", "replacement": MARKER, "add_prefix_space": True}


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


def decoding_cases(tokenizer: Tokenizer, count: int) -> list[dict[str, Any]]:
    """Ids that no text gives, as a model may: broken characters, and ids past the vocabulary."""
    generator = random.Random(1)
    size = tokenizer.get_vocab_size()
    tokens = [MARKER, MARKER * 2, "<s>", "<0x20>", "<0x41>", "<0xC3>", "<0xA9>"]
    telling = [size, *map(tokenizer.token_to_id, tokens)]
    cases = []
    for index in range(count):
        ids = [
            generator.choice(generator.choice([telling, range(size)])) for _ in range(1 + index % 6)
        ]
        decoded = tokenizer.decode(ids, skip_special_tokens=False)
        cases.append({"name": f"ids {index}", "ids": ids, "decoded": decoded})
    return cases


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n"


def write(folder: Path, build: Callable[[], Tokenizer]) -> None:
    file = json.loads(build().to_str())
    if build is gpt2:
        in_old_spelling(file)
    if build is metaspace_always:
        with_old_metaspace(file)
    (folder / f"{build.__name__}.json").write_text(to_json(file), encoding="utf-8")

    tokenizer = Tokenizer.from_str(to_json(file))
    added = added_token_sample(tokenizer)
    samples = SAMPLES | EXTRA_SAMPLES | {"added tokens": added}
    if build is tekken or build in SENTENCEPIECE:
        samples |= BOUNDARY_SAMPLES
    cases = [golden_case(tokenizer, name, text, True, True) for name, text in samples.items()]
    cases.append(golden_case(tokenizer, "no post-processing", added, False, True))
    cases.append(golden_case(tokenizer, "special tokens as text", added, True, False))
    if build in SENTENCEPIECE:
        for name in ("english", "leading space", "leading newline"):
            cases.append(golden_case(tokenizer, f"{name}, bare", samples[name], False, True))
        cases += decoding_cases(tokenizer, 48)
    golden = folder / f"{build.__name__}.golden.jsonl"
    golden.write_text("".join(map(to_json, cases)), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for build in BYTE_LEVEL + SENTENCEPIECE:
        write(folder, build)


if __name__ == "__main__":
    main()
