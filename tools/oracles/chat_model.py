"""Writes testdata/tiny_chat.ingot: tiny_llama in w4a8, with ChatML's tokens and a long context.

Usage: python tools/oracles/chat_model.py INGOT_BINARY
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    binary = parser.parse_args().ingot_binary
    with tempfile.TemporaryDirectory() as name:
        folder = Path(shutil.copytree(TESTDATA / "tiny_llama", name, dirs_exist_ok=True))
        config = json.loads((folder / "config.json").read_bytes())
        (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 8192}))
        tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
        for content in ("<|im_end|>", "<|im_start|>"):
            # It takes the place of the last token that was learned.
            token = tokenizer["model"]["vocab"].pop("".join(tokenizer["model"]["merges"].pop()))
            added = tokenizer["added_tokens"]
            added.insert(1, added[0] | {"id": token, "content": content})
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        output = TESTDATA / "tiny_chat.ingot"
        subprocess.run([binary, "quantize", folder, "-o", output, "--method", "rtn"], check=True)


if __name__ == "__main__":
    main()
