"""Samples answers under many schemas, and has Python's jsonschema judge each that is finished.
Then `re` judges answers under random regular expressions.

Usage: python tools/oracles/check_schemas.py MODEL [--answers 1000] [--temperature 1]

It needs the ingot package, and jsonschema[format-nongpl], so that formats are judged too.
"""

import argparse
import json
import random
import re
import sys
from typing import Any

import ingot
import jsonschema

Schema = dict[str, Any]

NAME: Schema = {"type": "string", "maxLength": 12}
DIGIT: Schema = {"type": "integer", "minimum": 0, "maximum": 9}
FLAG: Schema = {"type": "boolean"}
FORMATS = ["date", "time", "date-time", "duration", "email", "uri", "ipv4", "uuid"]
PATTERNS = [
    r"^[A-Z]{2}-\d{4}$",
    r"^(yes|no)$|^\d+%$",
    r"^\+?\d{3} \d{3,4}$",
    r"^[α-ω]{1,5}$",
    r"^.{2}x",
]


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def list_of(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": items, "maxItems": 3, **more}


TREE = {"type": "object", "properties": {"n": DIGIT, "below": list_of({"$ref": "#/$defs/tree"})}}
SCHEMAS: list[Schema] = [
    {},
    FLAG,
    {"type": ["integer", "null"]},
    {"type": "number"},
    {"type": "integer", "minimum": -1205, "exclusiveMaximum": -17},
    {"type": "integer", "exclusiveMinimum": 2.5},
    {"type": "integer", "multipleOf": 7},
    {"type": "integer", "multipleOf": 15, "minimum": -100, "maximum": 1000},
    {"type": "number", "minimum": 0, "maximum": 1},
    {"type": "number", "exclusiveMinimum": -0.25, "exclusiveMaximum": 0.003},
    {"type": "number", "exclusiveMinimum": 0},
    {"type": "number", "minimum": 1e-9, "maximum": 1234.5678912},
    {"type": "string"},
    {"type": "string", "minLength": 3, "maxLength": 5},
    {"type": "string", "minLength": 130, "maxLength": 140},
    *({"type": "string", "format": name} for name in FORMATS),
    *({"type": "string", "pattern": pattern} for pattern in PATTERNS),
    {"enum": ["rot", "grün", 'a"b\\', "\n", 3, 2.5, None, [1, {"a": False}]]},
    {"type": "string", "enum": ["low", "medium", "high", 4], "maxLength": 4},
    {"const": {"version": 2, "tags": ["a", "b"]}},
    list_of(DIGIT, minItems=2),
    list_of(list_of(FLAG)),
    {"type": "array", "prefixItems": [NAME, DIGIT, FLAG], "items": False, "minItems": 2},
    list_of({"type": "null"}, prefixItems=[DIGIT]),
    record(name=NAME, age={"type": "integer", "minimum": 0, "maximum": 120}),
    record(**{'a "key"': FLAG, "ключ": DIGIT, "": NAME}) | {"additionalProperties": False},
    record(order=record(id=DIGIT, lines=list_of(record(item=NAME, count=DIGIT), minItems=1))),
    {"type": "object", "properties": {"a": DIGIT, "b": FLAG, "c": NAME}, "minProperties": 1},
    {"properties": {"a": DIGIT, "b": False}, "required": ["c"], "additionalProperties": FLAG},
    {"type": "object", "additionalProperties": DIGIT, "propertyNames": NAME, "maxProperties": 3},
    {"type": "object", "propertyNames": {"enum": ["x", "y"]}, "additionalProperties": FLAG},
    {"anyOf": [NAME, DIGIT, record(error=NAME)]},
    {"type": "integer", "anyOf": [{"maximum": -5}, {"minimum": 5, "maximum": 9}]},
    {"oneOf": [record(kind={"const": "cat"}, lives=DIGIT), record(kind={"const": "dog"})]},
    {"allOf": [record(a=DIGIT), record(a={"minimum": 5}, b=FLAG)]},
    {"$defs": {"tree": TREE}, "$ref": "#/$defs/tree"},
    {"definitions": {"n": DIGIT}, **record(low={"$ref": "#/definitions/n", "maximum": 2})},
    record(note={"anyOf": [NAME, {"type": "null"}], "default": None, "title": "Note"}),
    record(a={"type": ["string", "number"], "minLength": 1, "maxLength": 2, "maximum": -3}),
]


def refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no JSON")


def fault_of(text: str, schema: Schema) -> str | None:
    kind = jsonschema.Draft202012Validator
    try:
        value = json.loads(text, parse_constant=refuse)
        kind(schema, format_checker=kind.FORMAT_CHECKER).validate(value)
    except (ValueError, jsonschema.ValidationError) as error:
        return str(error).partition("\n")[0]
    return None


def random_regex(chance: random.Random, depth: int = 0) -> str:
    def part() -> str:
        atom = chance.choice(["a", "b", "é", "[a-c]", r"\d", r"[^\x00-`d-\uffff]", r"\."])
        if depth < 3 and chance.random() < 0.4:
            atom = f"({random_regex(chance, depth + 1)})"
        return atom + chance.choice(["", "", "", "?", "*", "+", "{2}", "{0,2}", "{1,3}", "{2,}"])

    sequences = ["".join(part() for _ in range(chance.randint(1, 3))) for _ in range(2)]
    return "|".join(sequences[: chance.choice([1, 1, 2])])


def mismatches_of_regexes(model: ingot.Model, count: int) -> int:
    chance = random.Random(0)
    matched = mismatched = 0
    for regex in (random_regex(chance) for _ in range(count)):
        # Short, since `re` takes exponential time on some.
        streams = [
            model.stream("a", regex=regex, temperature=50, max_tokens=12, seed=seed)
            for seed in range(8)
        ]
        for answer in map(ingot.Stream.answer, streams):
            if answer.cut_short:
                continue
            if re.fullmatch(regex, answer.text):
                matched += 1
            else:
                mismatched += 1
                print(f"{answer.text!r} does not match {regex}")
    print(f"{count} regexes, {matched + mismatched} finished answers, {mismatched} invalid")
    return mismatched


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--answers", type=int, default=1000)
    parser.add_argument("--temperature", type=float, default=1)
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--regexes", type=int, default=200)
    arguments = parser.parse_args()
    model = ingot.Model(arguments.model)
    finished = invalid = 0
    for schema in SCHEMAS:
        streams = [
            model.stream_chat(
                f"Make up a value that fits this JSON schema: {json.dumps(schema)}",
                schema=schema,
                temperature=arguments.temperature,
                max_tokens=arguments.max_tokens,
                seed=seed,
            )
            for seed in range(-(-arguments.answers // len(SCHEMAS)))
        ]
        texts = [
            answer.text for answer in map(ingot.Stream.answer, streams) if not answer.cut_short
        ]
        finished += len(texts)
        if not texts:
            print(f"none was finished under {json.dumps(schema)}")
        for text in texts:
            if fault := fault_of(text, schema):
                invalid += 1
                print(f"{text!r} under {json.dumps(schema)}: {fault}")
    print(f"{len(SCHEMAS)} schemas, {finished} finished answers, {invalid} invalid")
    invalid += mismatches_of_regexes(model, arguments.regexes)
    return 1 if invalid or not finished else 0


if __name__ == "__main__":
    sys.exit(main())
