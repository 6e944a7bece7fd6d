"""Compares the ids of Ingot's chats with those of transformers' apply_chat_template.

Usage: python tools/oracles/check_chat_format.py INGOT_BINARY TOKENIZER_JSON TEMPLATE_JINJA

The chat runs on a tiny random model with that tokenizer and template, and stops before each answer.
Control tokens that the template uses and the tokenizer lacks are added. The exit status is 1 if any
id differs.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

DATE = "26 Jul 2024"
SYSTEM = "Be brief, s'il vous plaît."
MESSAGES = ["Hello there!", " What is 12 + 345? ", "Thanks 😀"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("ingot_binary", "tokenizer_json", "template_jinja"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    template = Path(arguments.template_jinja).read_text(encoding="utf-8")
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=arguments.tokenizer_json)
    if "[INST]" in template:
        tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    elif "bos_token" in template:
        tokenizer.add_special_tokens({"bos_token": "<|begin_of_text|>"})
    controls = sorted(set(re.findall(r"<\|\w+\|>|\[/?INST\]", template)))
    tokenizer.add_tokens(controls, special_tokens=True)
    tokenizer.chat_template = template

    with tempfile.TemporaryDirectory() as folder:
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
        config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
        LlamaForCausalLM(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        command = [arguments.ingot_binary, "chat", folder, "--system", SYSTEM, "--date", DATE]
        for count in range(1, len(MESSAGES) + 1):
            lines = "\n".join(MESSAGES[:count]).encode()
            output = subprocess.check_output([*command, "--max-tokens", "0", "--json"], input=lines)
            messages = [{"role": "system", "content": SYSTEM}]
            for text in MESSAGES[:count]:
                messages += [
                    {"role": "user", "content": text},
                    {"role": "assistant", "content": ""},
                ]
            expected = tokenizer.apply_chat_template(
                messages[:-1], add_generation_prompt=True, date_string=DATE, return_dict=False
            )
            ours = json.loads(output)["tokens"]
            if ours != expected:
                raise SystemExit(
                    f"{tokenizer.decode(ours)!r}\nis not\n{tokenizer.decode(expected)!r}"
                )
    print(f"The ids are identical, over {len(MESSAGES)} turns and {len(expected)} tokens.")


if __name__ == "__main__":
    main()
