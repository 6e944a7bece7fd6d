"""Fine-tunes an encoder in float with PyTorch, as `ingot qat --loss ce` does with few bits.

Usage: python tools/benchmarks/encoder_fine_tune.py MODEL TRAIN.csv TEST.csv ... --lr RATE

Each file has the columns `text` and `label`. The batch, the epochs, the schedule and AdamW are
Ingot's defaults, and `qat` prints the rate that it chose. The model keeps its own dropout.
"""

import argparse
import csv
import random
import time
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_cosine_schedule_with_warmup,
)

BATCH = 32
EPOCHS = 2
# A batch goes through in parts of like lengths, which gives its gradient with less padding.
PART = 11

Example = tuple[str, str]


def read(path: Path) -> list[Example]:
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def parts_of(examples: list[Example]) -> list[list[Example]]:
    ordered = sorted(examples, key=lambda example: len(example[0]))
    return [ordered[first : first + PART] for first in range(0, len(ordered), PART)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("train", type=Path)
    parser.add_argument("tests", type=Path, nargs="+")
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    random.seed(arguments.seed)
    examples = read(arguments.train)
    labels = sorted({label for _, label in examples})
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForSequenceClassification.from_pretrained(
        arguments.model, num_labels=len(labels)
    )

    def forward(part: list[Example]) -> tuple[Any, Any]:
        texts = [text for text, _ in part]
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        return model(**inputs).logits, torch.tensor([labels.index(label) for _, label in part])

    stream = [one for _ in range(EPOCHS) for one in random.sample(examples, len(examples))]
    batches = [stream[first : first + BATCH] for first in range(0, len(stream), BATCH)]
    optimizer = torch.optim.AdamW(
        model.parameters(), arguments.lr, betas=(0.9, 0.95), weight_decay=0, fused=True
    )
    schedule = get_cosine_schedule_with_warmup(optimizer, len(batches) // 16, len(batches))
    began = time.monotonic()
    model.train()
    for batch in batches:
        for part in parts_of(batch):
            loss = torch.nn.functional.cross_entropy(*forward(part), reduction="sum")
            (loss / len(batch)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    print(f"{len(batches)} steps in {time.monotonic() - began:.0f} s")
    model.eval()
    with torch.no_grad():
        for path in arguments.tests:
            tests = read(path)
            pairs = map(forward, parts_of(tests))
            right = sum(int((logits.argmax(1) == wanted).sum()) for logits, wanted in pairs)
            print(f"{path}: {100 * right / len(tests):.2f}% of {len(tests)}")


if __name__ == "__main__":
    main()
