"""Compares the ids of `ingot tokenize` with those of the tokenizers library.

Usage: python tools/oracles/check_tokenizer.py INGOT_BINARY MODEL [FILE ...] [--exhaustive]

MODEL is a hub id or a Hugging Face folder. Built-in samples of many scripts, and seeded random
texts, are checked after the files. The exit status is 1 if any ids differ.
"""

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

SAMPLES = {
    "english": "The smith's furnace isn't cold. They'RE pouring; we've, I'M, he'd, it'\u017f 'll.",
    "latin": "Größe, déjà vu, mañana, żółć, İstanbul, Tiếng Việt có dấu.",
    "greek": "Το μέταλλο λιώνει στο καμίνι.",
    "cyrillic": "Кузнец льёт металл в форму. Ґудзик, їжак.",
    "caucasian": "Մետաղը տաք է։ ლითონი ცხელია.",
    "right to left": "המתכת חַמָּה מאוד. المَعْدِنُ ساخنٌ جدًّا، ١٢٣٤ درجة.",
    "indic": "धातु बहुत गर्म है। क़िला १२३४ ধাতু গরম। உலோகம் சூடாக உள்ளது.",
    "southeast asian": "โลหะร้อนมาก ๑๒๓ សួស្តី မင်္ဂလာပါ",
    "tibetan and ethiopic": "བཀྲ་ཤིས་བདེ་ལེགས། ሰላም ፩፪",
    "chinese": "铁匠把金属倒进模子里，温度是１２００度。𠮷𠀋",
    "japanese": "鍛冶屋はインゴットを作ります。ｲﾝｺﾞｯﾄ か\u3099",
    "korean": "쇠가 뜨겁다. \u1112\u1161\u11ab\u1100\u1173\u11af 가\u11a7 가\u11a8",
    "emoji": "😀 👩\u200d👩\u200d👧 🇳🇴 👍🏽 ❤\ufe0f 1\ufe0f\u20e3",
    "numbers": "1234567 3.14159 1,000,000 0x1F a1b22c333 ½ ² Ⅷ 𝟘𝟙  7  88\n9",
    "code": 'int main() {\n\tif (a[i]<=0x7f) {\r\n        puts("it\'s\\n");  // ok\n\t}\n}\n\n',
    "spaces": "  a   b \t c\n\n\n d \r\n\r\n e.\n\n  \n   ",
    "rare spaces": (
        "a\u00a0\u00a0b \u0085c \u180ed \u180e e\u2028 \u3000f \u200bg \x1c\x1f h\x0b\x0c"
    ),
    "controls": "\ufeffa\x00b\x04\x06 c\x7f\u00ad\ufffd\U0010ffff\ue000\U00050000",
    "marks": "e\u0301 a\u0307\u0323 \u212b \u0344 \u0301x \u0958 \ufb01 \u2000 o\u0334\u0308\u0304",
    "recent marks": "a\u1df9\u0301 a\u0301\u07fd\u0323 \U00011935\U00011930 \U00011938",
    "repeats": "a" * 33 + " " * 34 + "=" * 35 + "\n" * 9 + "ab" * 9,
    "empty": "",
}

# What surrounds a character: enough to show whether it counts as a letter, a number or a space,
# and how it is normalized.
CONTEXTS = ("a{0}'s {0}1", "  {0}{0}  .{0}\n", "a\u0345{0}\u0334\u0301 ")


def load_reference(model: str) -> Tokenizer:
    local = Path(model) / "tokenizer.json"
    path = str(local) if Path(model).is_dir() else hf_hub_download(model, "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    # Ingot ignores these two, as transformers does.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def added_contents(tokenizer: Tokenizer) -> list[str]:
    return [token.content for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]


def added_token_sample(tokenizer: Tokenizer) -> str:
    """Each added token next to a word, a space, a line break, itself and a part of itself."""
    contents = added_contents(tokenizer)
    return "".join(f"{c}word {c} word{c}\n{c}{c}  {c[:-1]}{c}. " for c in contents)


def random_text(tokenizer: Tokenizer, seed: int, parts: int) -> str:
    """Added tokens, white space, scraps of the samples and any code points, in any order."""
    generator = random.Random(seed)
    added = added_contents(tokenizer)
    scraps = "".join(SAMPLES.values())

    def part() -> str:
        start = generator.randrange(len(scraps))
        code = generator.randrange(generator.choice([0x80, 0x3000, 0x20000, 0x110000]))
        return generator.choice(
            [
                generator.choice(added or [""]),
                generator.choice([" ", "  ", "\n", "\u2581"]),
                scraps[start : start + generator.randrange(12)],
                "" if 0xD800 <= code < 0xE000 else chr(code),
            ]
        )

    return "".join(part() for _ in range(parts))


def every_code_point() -> Iterator[tuple[str, str]]:
    block = 0x8000
    for start in range(0, 0x110000, block):
        characters = [chr(c) for c in range(start, start + block) if not 0xD800 <= c < 0xE000]
        text = "".join(context.format(c) for c in characters for context in CONTEXTS)
        yield f"U+{start:04X} to U+{start + block - 1:04X}", text


def texts_to_check(
    tokenizer: Tokenizer, files: list[Path], exhaustive: bool
) -> Iterator[tuple[str, str]]:
    for file in files:
        yield str(file), file.read_bytes().decode()  # read_text would change line endings.
    yield from SAMPLES.items()
    yield "added tokens", added_token_sample(tokenizer)
    for seed in range(4):
        yield f"random {seed}", random_text(tokenizer, seed, 20000)
    if exhaustive:
        yield from every_code_point()


def run_ingot(binary: str, model: str, text: str) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "text.txt"
        file.write_bytes(text.encode())
        command = [binary, "tokenize", model, "--file", str(file), "--json"]
        try:
            result = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"ingot tokenize failed: {error}") from error
    return list(json.loads(result.stdout)["tokens"])


def describe_difference(tokenizer: Tokenizer, actual: list[int], expected: list[int]) -> str:
    common = min(len(actual), len(expected))
    first = next((i for i in range(common) if actual[i] != expected[i]), common)
    near = tokenizer.decode(expected[max(first - 4, 0) : first + 8], skip_special_tokens=False)
    window = slice(first, first + 8)
    return f"DIFFERS at token {first}, near {near!a}: {actual[window]}, not {expected[window]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    parser.add_argument("model")
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument(
        "--exhaustive", action="store_true", help="also check every code point (takes minutes)"
    )
    arguments = parser.parse_args()

    tokenizer = load_reference(arguments.model)
    failures = 0
    for name, text in texts_to_check(tokenizer, arguments.files, arguments.exhaustive):
        expected = tokenizer.encode(text).ids
        actual = run_ingot(arguments.ingot_binary, arguments.model, text)
        if actual == expected:
            print(f"{name}: {len(expected)} ids, identical")
        else:
            failures += 1
            print(f"{name}: {describe_difference(tokenizer, actual, expected)}")
    if failures:
        raise SystemExit(f"{failures} texts differ")


if __name__ == "__main__":
    main()
