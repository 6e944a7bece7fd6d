"""Trains small tokenizers of encoders, and records what the tokenizers library makes of some texts.

Usage: python tools/oracles/subword_golden.py testdata/tokenizers

Writes NAME.json, and NAME.golden.jsonl with a case on each line: a text with its ids and their
places in bytes, or a pair of texts with its limit, ids and types.
"""

import argparse
import io
import json
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
from check_tokenizer import SAMPLES, added_token_sample
from model_golden import CORPUS
from sentencepiece import sentencepiece_model_pb2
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

VOCABULARY_SIZE = 512
# The other scripts stay out, and so give unknown tokens.
LEARNED = ("english", "latin", "greek", "cyrillic", "chinese", "numbers", "code")
BERT_MARKS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_MARKS = ["<s>", "<pad>", "</s>", "<unk>"]
EXTRA_SAMPLES = {
    "long word": f"a {'s' * 100} {'s' * 101} b",
    "added word": "Pig iron, PIG IRON and p\u00edg iron",
    "later characters": "a\u061db\u0890c\u07fdd\u166de\u1734f\U0002b820g\U0002b920h",
}


def training_texts() -> list[str]:
    return [*CORPUS.splitlines(), *(SAMPLES[name] for name in LEARNED)]


def word_piece(*, cased: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=not cased)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    trainer = trainers.WordPieceTrainer(
        vocab_size=VOCABULARY_SIZE, special_tokens=BERT_MARKS, show_progress=False
    )
    tokenizer.train_from_iterator(training_texts(), trainer)
    tokenizer.post_processor = (
        processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        if cased
        else processors.TemplateProcessing(
            single="[CLS] $A [SEP]",
            pair="[CLS] $A [SEP] $B:1 [SEP]:1",
            special_tokens=[("[CLS]", 2), ("[SEP]", 3)],
        )
    )
    return tokenizer


def character_map() -> bytes:
    """NFKC for the samples' characters, and a few longer keys, as SentencePiece compiles them."""
    characters = set("".join(SAMPLES.values())) | set("\uff1c\uff1e")
    rules = {c: unicodedata.normalize("NFKC", c) for c in characters}
    rules |= {"e\u0301": "\u00e9", "\u304b\u3099": "\u304c", "\r": " ", "\n": " ", "\x04": ""}
    lines = [
        "\t".join(" ".join(f"{ord(c):X}" for c in side) for side in rule)
        for rule in sorted(rules.items())
        if rule[0] != rule[1]
    ]
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as table:
        table.write("\n".join(lines) + "\n")
        table.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS.splitlines()),
            model_writer=model,
            vocab_size=100,
            normalization_rule_tsv=table.name,
            minloglevel=2,
        )
    proto = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())
    return bytes(proto.normalizer_spec.precompiled_charsmap)


def unigram(*, cuts_at_spaces: bool) -> Tokenizer:
    """XLM-R's own pipeline cuts at white space first. That of its later relatives does not."""
    tokenizer = Tokenizer(models.Unigram())
    compiled = normalizers.Precompiled(character_map())
    if cuts_at_spaces:
        tokenizer.normalizer = compiled
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        )
    else:
        tokenizer.normalizer = normalizers.Sequence(
            [compiled, normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), " ")]
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.decoder = decoders.Metaspace()
    trainer = trainers.UnigramTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=ROBERTA_MARKS,
        unk_token="<unk>",
        show_progress=False,
    )
    tokenizer.train_from_iterator(training_texts(), trainer)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, normalized=False)])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> </s> $B </s>",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    return tokenizer


def roberta() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE - 1,
        special_tokens=ROBERTA_MARKS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(training_texts(), trainer)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, normalized=False)])
    tokenizer.post_processor = processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 0), trim_offsets=False
    )
    return tokenizer


def byte_places(text: str, offsets: list[tuple[int, int]]) -> list[list[int]]:
    return [[len(text[:end].encode()) for end in pair] for pair in offsets]


def cases(tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
    texts = SAMPLES | EXTRA_SAMPLES | {"added tokens": added_token_sample(tokenizer)}
    for name, text in texts.items():
        encoding = tokenizer.encode(text, add_special_tokens=False)
        places = byte_places(text, encoding.offsets)
        yield {"name": name, "text": text, "ids": encoding.ids, "places": places}
    for first, second in [(1, 1), (1, 9), (9, 1), (4, 5), (5, 4), (9, 9), (9, 12), (12, 9)]:
        for limit in (12, 13):
            tokenizer.enable_truncation(limit)
            pair = " ".join("a" * first), " ".join(["the"] * second)
            encoding = tokenizer.encode(*pair)
            yield {
                "name": f"{first} and {second} in {limit}",
                "pair": pair,
                "most_tokens": limit,
                "ids": encoding.ids,
                "types": encoding.type_ids,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with_added_word = word_piece(cased=False)
    with_added_word.add_tokens([AddedToken("Pig Iron", normalized=True)])
    for name, tokenizer in {
        "word_piece": with_added_word,
        "word_piece_cased": word_piece(cased=True),
        "unigram": unigram(cuts_at_spaces=True),
        "unigram_replace": unigram(cuts_at_spaces=False),
        "roberta": roberta(),
    }.items():
        (folder / f"{name}.json").write_text(tokenizer.to_str() + "\n", encoding="utf-8")
        lines = [json.dumps(case, separators=(",", ":")) + "\n" for case in cases(tokenizer)]
        (folder / f"{name}.golden.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
