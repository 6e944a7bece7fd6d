"""Compares the ids of Ingot's chats with those of transformers' apply_chat_template.

Usage: python tools/oracles/check_chat_format.py INGOT_BINARY TOKENIZER_JSON TEMPLATE_JINJA...

Each template lays out plain chats, tools and reasoning, with that tokenizer and with the template's
own markers added as special tokens. A case counts as identical if the ids are, or if both refuse
it. The exit status is 1 if any differs.
"""

import argparse
import itertools
import json
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

Message = dict[str, Any]

MARKER = r"<\|[\w:]+\|>|<｜[^｜]+｜>|\[/?[A-Z_]{4,}\]|<\w+_of_turn>|<\|\w+>|<\w+\|>|<seed:\w+>"
CALL_ID = "abc123XYZ"
TOOL = {
    "type": "function",
    "function": {
        "name": "stock",
        "description": "Counts a part, in l'entrepôt.",
        "parameters": {
            "type": "object",
            "properties": {
                "part": {"type": "string", "description": "Its name"},
                "bins": {"type": "integer", "description": "How many to search"},
            },
            "required": ["part"],
        },
    },
}


def turn(role: str, content: str | None, **fields: Any) -> Message:
    return {"role": role, "content": content, **fields}


def cases() -> dict[str, dict[str, Any]]:
    thought = {"reasoning_content": "Bins are listed by part."}
    system = turn("system", "Be brief, s'il vous plaît.")
    question = turn("user", " Where is the hinge? 😀\n")
    function = {"name": "stock", "arguments": {"part": "bolt", "bins": 2}}
    calls = [{"id": CALL_ID, "type": "function", "function": function}]
    result = turn("tool", "4", name="stock", tool_call_id=CALL_ID)
    again = turn("user", "And the bolt?")
    return {
        "one turn": {"messages": [question]},
        "system": {"messages": [system, question]},
        "three turns": {"messages": [question, turn("assistant", "Bin 11."), again]},
        "tools": {"messages": [system, question], "tools": [TOOL]},
        "tool call": {
            "messages": [question, turn("assistant", "", tool_calls=calls), result],
            "tools": [TOOL],
        },
        "tool call with null content": {
            "messages": [question, turn("assistant", None, tool_calls=calls), result],
            "tools": [TOOL],
        },
        "reasoning": {"messages": [question, turn("assistant", "Bin 11.", **thought), again]},
        "reasoning in tags": {
            "messages": [question, turn("assistant", "<think>\nHm.\n</think>\n\nBin 11."), again]
        },
        "reasoning before a call": {
            "messages": [question, turn("assistant", "", tool_calls=calls, **thought), result],
            "tools": [TOOL],
        },
        "thinking off": {
            "messages": [question],
            "chat_template_kwargs": {"enable_thinking": False},
        },
    }


def tokenizer_for(tokenizer_json: str, template: str) -> Any:
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=tokenizer_json)
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    tokenizer.add_tokens(sorted(set(re.findall(MARKER, template))), special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = template
    return tokenizer


def expected_ids(tokenizer: Any, case: dict[str, Any]) -> list[int] | None:
    try:
        ids: list[int] = tokenizer.apply_chat_template(
            case["messages"],
            tools=case.get("tools"),
            add_generation_prompt=True,
            return_dict=False,
            **case.get("chat_template_kwargs", {}),
        )
    except Exception:  # A template may raise anything.
        return None
    return ids


def respelled(case: dict[str, Any], null_content: bool, text_arguments: bool) -> dict[str, Any]:
    """The same tool calls in another of the spellings that templates want."""
    changed: dict[str, Any] = json.loads(json.dumps(case))
    for message in changed["messages"]:
        for call in message.get("tool_calls", []):
            message["content"] = None if null_content else ""
            if text_arguments:
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return changed


def with_reasoning_as(case: dict[str, Any], spelling: str) -> dict[str, Any]:
    """The same reasoning in a field of another name, or as a `part` of the content."""
    changed: dict[str, Any] = json.loads(json.dumps(case))
    for message in changed["messages"]:
        if (thought := message.pop("reasoning_content", None)) is None:
            continue
        if spelling == "part":
            text = {"type": "text", "text": message["content"]}
            message["content"] = [{"type": "thinking", "thinking": thought}, text]
        else:
            message[spelling] = thought
    return changed


def outcome_of(ours: list[int] | None, tokenizer: Any, case: dict[str, Any]) -> str:
    expected = expected_ids(tokenizer, case)
    if ours == expected:
        return "identical" if ours else "refused by both"
    # Where transformers fails on a tool call or on reasoning, or drops it, Ingot respells it.
    shown = tokenizer.decode(expected or [])
    others = []
    if "bolt" not in shown:
        others += [respelled(case, *way) for way in itertools.product((True, False), repeat=2)]
    if "by part" not in shown:
        others += [with_reasoning_as(case, way) for way in ("thinking", "reasoning", "part")]
    if ours and any(ours == expected_ids(tokenizer, other) for other in others):
        return "identical once respelled"
    print(*(repr(ids and tokenizer.decode(ids)) for ids in (ours, expected)), sep="\n  is not\n")
    return "different"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    parser.add_argument("tokenizer_json")
    parser.add_argument("template_jinja", nargs="+", type=Path)
    arguments = parser.parse_args()
    outcomes: Counter[str] = Counter()
    for path in arguments.template_jinja:
        template = path.read_text(encoding="utf-8")
        tokenizer = tokenizer_for(arguments.tokenizer_json, template)
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_pretrained(folder)
            messages = Path(folder, "messages.json")
            for name, case in cases().items():
                messages.write_text(json.dumps(case), encoding="utf-8")
                command = [arguments.ingot_binary, "tokenize", folder, "--messages", str(messages)]
                run = subprocess.run([*command, "--json"], capture_output=True, check=False)
                ours = json.loads(run.stdout)["tokens"] if run.returncode == 0 else None
                outcome = outcome_of(ours, tokenizer, case)
                outcomes[outcome] += 1
                if outcome != "identical":
                    print(f"{path.name}, {name}: {outcome}. {run.stderr.decode().strip()[-160:]}")
    print(f"{len(arguments.template_jinja)} templates: {dict(outcomes)}")
    raise SystemExit(1 if outcomes["different"] else 0)


if __name__ == "__main__":
    main()
