"""Fine-tunes a model in float with PyTorch, as `ingot qat --loss ce` does, and scores its answers.

Usage: python tools/oracles/fine_tune.py MODEL TRAIN_JSONL TEST_JSONL --lr RATE [--epochs N]

The files hold chats of one answer each. The optimizer, the schedule and the tokens in a step are
Ingot's defaults; give the rate that Ingot prints. It prints the share of exact answers as JSON.
"""

import argparse
import json
import math
import random
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TOKENS_IN_A_STEP = 512
ANSWERS_AT_ONCE = 20

Example = tuple[list[int], list[int]]  # A prompt, and an answer with its end token.


def read(path: Path, tokenizer: Any) -> list[Example]:
    examples = []
    for line in path.read_text(encoding="utf-8").splitlines():
        *asked, answer = json.loads(line)["messages"]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_dict=False)
        written = tokenizer.encode(answer["content"], add_special_tokens=False)
        examples.append((prompt, [*written, tokenizer.eos_token_id]))
    return examples


def batches_of(examples: list[Example], epochs: int, seed: int) -> list[list[Example]]:
    draw = random.Random(seed)
    batches: list[list[Example]] = []
    room = 0
    for _ in range(epochs):
        for prompt, answer in draw.sample(examples, len(examples)):
            inputs = len(prompt) + len(answer) - 1
            if inputs > room:
                batches.append([])
                room = TOKENS_IN_A_STEP
            batches[-1].append((prompt, answer))
            room -= inputs
    return batches


def train(model: Any, batches: list[list[Example]], peak: float) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0, fused=True)
    warmup = len(batches) // 16
    for step, batch in enumerate(batches):
        done = (step - warmup) / (len(batches) - warmup)
        share = (step + 1) / (warmup + 1) if step < warmup else (1 + math.cos(math.pi * done)) / 2
        optimizer.param_groups[0]["lr"] = peak * share
        length = max(len(prompt) + len(answer) for prompt, answer in batch)
        ids = torch.zeros(len(batch), length, dtype=torch.long)
        is_answer = torch.zeros_like(ids, dtype=torch.bool)
        for row, (prompt, answer) in enumerate(batch):
            ids[row, : len(prompt) + len(answer)] = torch.tensor(prompt + answer)
            is_answer[row, len(prompt) : len(prompt) + len(answer)] = True
        states = model.model(ids[:, :-1]).last_hidden_state[is_answer[:, 1:]]
        torch.nn.functional.cross_entropy(model.lm_head(states), ids[is_answer]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()


def count_exact(model: Any, tokenizer: Any, examples: list[Example]) -> int:
    exact = 0
    for first in range(0, len(examples), ANSWERS_AT_ONCE):
        prompts, answers = zip(*examples[first : first + ANSWERS_AT_ONCE], strict=True)
        padded = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        longest = max(map(len, answers))
        written = model.generate(**padded, max_new_tokens=longest + 8, do_sample=False)
        for row, answer in zip(written[:, padded.input_ids.shape[1] :], answers, strict=True):
            text, target = tokenizer.batch_decode([row, answer], skip_special_tokens=True)
            exact += tokenizer.eos_token_id in row and text.strip() == target.strip()
    return exact


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("train_jsonl", type=Path)
    parser.add_argument("test_jsonl", type=Path)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="a folder for the result, to quantize it")
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    batches = batches_of(read(arguments.train_jsonl, tokenizer), arguments.epochs, arguments.seed)
    train(model, batches, arguments.lr)
    if arguments.save:
        model.save_pretrained(arguments.save)
        tokenizer.save_pretrained(arguments.save)
    test = read(arguments.test_jsonl, tokenizer)
    exact_match = count_exact(model, tokenizer, test) / len(test)
    print(json.dumps({"steps": len(batches), "records": len(test), "exact_match": exact_match}))


if __name__ == "__main__":
    main()
