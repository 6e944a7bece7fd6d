"""Writes two made-up fine-tuning tasks whose answers vary in length, as JSONL chats.

Usage: python tools/benchmarks/fine_tuning_tasks.py FOLDER

"orders" lists the goods in a shopper's message, and "sql" turns a question into a query. Each gets
a train, a dev and a test file. Dev and test also use nouns that training lacks, so a model has to
learn the rule. Choose settings on dev.
"""

import argparse
import json
import random
from collections.abc import Callable
from pathlib import Path

SIZES = {"train": 400, "dev": 100, "test": 200}
NUMBERS = [
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
GOODS = [
    "hinges",
    "bolts",
    "lamps",
    "towels",
    "plates",
    "candles",
    "brushes",
    "folders",
    "cables",
    "mugs",
    "pillows",
    "spoons",
    "hammers",
    "notebooks",
    "buckets",
    "batteries",
    "ladders",
    "blankets",
    "gloves",
    "pencils",
    "sponges",
    "mirrors",
    "kettles",
    "baskets",
    "helmets",
    "magnets",
    "napkins",
    "wrenches",
    "curtains",
    "bottles",
]
COLOURS = ["red", "blue", "green", "black", "white", "yellow"]
TABLES = [
    "customers",
    "orders",
    "products",
    "employees",
    "students",
    "flights",
    "invoices",
    "books",
    "patients",
    "hotels",
    "vendors",
    "tickets",
    "drivers",
    "courses",
    "parcels",
]
COLUMNS = [
    "price",
    "age",
    "salary",
    "rating",
    "weight",
    "score",
    "height",
    "quantity",
    "distance",
    "budget",
    "balance",
    "duration",
    "cost",
    "speed",
    "volume",
]
CITIES = [
    "Paris",
    "Lagos",
    "Lima",
    "Oslo",
    "Tokyo",
    "Cairo",
    "Delhi",
    "Quito",
    "Perth",
    "Rome",
    "Seoul",
    "Dublin",
    "Accra",
    "Riga",
    "Hanoi",
]

Pool = Callable[[list[str]], list[str]]


def order(draw: random.Random, pool: Pool) -> tuple[str, str]:
    wishes, lines = [], []
    goods = draw.sample(pool(GOODS), 6)
    for name in goods[: draw.randint(1, 5)]:
        count = draw.randint(2, 12)
        amount = draw.choice([str(count), NUMBERS[count - 2]])
        if count in (2, 12) and draw.random() < 0.5:
            amount = "a pair of" if count == 2 else "a dozen"
        colour = draw.choice(COLOURS) if draw.random() < 0.4 else ""
        wishes.append(" ".join(filter(None, [amount, colour, name])))
        lines.append(f"{name} x{count}" + (f" ({colour})" if colour else ""))
    listed = wishes[0] if len(wishes) == 1 else f"{', '.join(wishes[:-1])} and {wishes[-1]}"
    opening = draw.choice(["Please send", "I need", "We would like", "Could you ship", "Get me"])
    decoy = draw.choice([f" No {goods[5]} this time.", f" We still have 4 {goods[5]}.", "", ""])
    return f"{opening} {listed}.{decoy}", "; ".join(lines)


def query(draw: random.Random, pool: Pool) -> tuple[str, str]:
    table = draw.choice(pool(TABLES))
    shown, *columns = draw.sample(pool(COLUMNS), 4)
    question, selected = draw.choice(
        [
            (f"Show all {table}", "*"),
            (f"How many {table} are there", "COUNT(*)"),
            (f"List the {shown} of {table}", shown),
            (f"What is the average {shown} of {table}", f"AVG({shown})"),
            (f"Find the highest {shown} among {table}", f"MAX({shown})"),
            (f"Add up the {shown} of {table}", f"SUM({shown})"),
        ]
    )
    conditions, limits = [], []
    if draw.random() < 0.4:
        city = draw.choice(pool(CITIES))
        question += f" in {city}"
        conditions.append(f"city = '{city}'")
    for column in columns[: draw.randint(0, 2)]:
        words, sign = draw.choice(
            [
                ("over", ">"),
                ("above", ">"),
                ("under", "<"),
                ("of at least", ">="),
                ("of at most", "<="),
            ]
        )
        value = draw.randint(2, 900)
        limits.append(f"{column} {words} {value}")
        conditions.append(f"{column} {sign} {value}")
    question += f" with {' and '.join(limits)}" if limits else ""
    answer = f"SELECT {selected} FROM {table}"
    answer += f" WHERE {' AND '.join(conditions)}" if conditions else ""
    if "(" not in selected and draw.random() < 0.5:
        words, direction = draw.choice([("largest", "DESC"), ("smallest", "ASC")])
        question += f", {words} {columns[2]} first"
        answer += f" ORDER BY {columns[2]} {direction}"
    return question + ".", answer + ";"


def seen(words: list[str]) -> list[str]:
    return words[: len(words) * 2 // 3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    tasks = {"orders": (order, "List the order."), "sql": (query, "Write the query.")}
    for name, (make, system) in tasks.items():
        draw = random.Random(name)
        used: set[str] = set()
        for part, size in SIZES.items():
            lines: list[str] = []
            while len(lines) < size:
                question, answer = make(draw, seen if part == "train" else list)
                if question in used:
                    continue
                used.add(question)
                turns = {"system": system, "user": question, "assistant": answer}
                messages = [{"role": role, "content": text} for role, text in turns.items()]
                lines.append(json.dumps({"messages": messages}) + "\n")
            (folder / f"{name}.{part}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
