"""Compares an encoder's results in Ingot with those of its own library.

Usage: python tools/oracles/check_encoder.py INGOT_BINARY MODEL [--file TEXTS] [--quantized FILE]

MODEL is a hub id or a Hugging Face folder. The library is sentence-transformers for embeddings and
rerankers, and transformers' pipelines for labels. TEXTS has a text on each line, and built-in ones
of many scripts follow those. Without --quantized, the exit status is 1 if any value differs by more
than 1e-4, or if any span differs.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from check_tokenizer import SAMPLES
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoConfig, pipeline

TOLERANCE = 1e-4
QUERY = "How is hot metal poured?"
NAMES = [
    "Marie Skłodowska-Curie left Warsaw for the University of Paris in 1891.",
    "The Sheffield firm of Thos. Firth & Sons sold steel to the U.S. Navy.",
]


def run_ingot(binary: str, arguments: list[str], texts: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "texts.txt"
        file.write_bytes("\n".join(texts).encode())
        # The libraries take "[SEP]" in a text for the token.
        command = [binary, *arguments, "--file", str(file), "--special-tokens", "--json"]
        return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def compare(ours: list[Any], theirs: torch.Tensor) -> float:
    values = torch.tensor(ours)
    if values.dim() == 2 and values.shape[1] > 1:
        print(f"least cosine: {torch.cosine_similarity(values, theirs).min():.6f}")
    return float((values - theirs).abs().max())


def compare_spans(ours: list[list[dict[str, Any]]], model: str, texts: list[str]) -> float:
    tag = pipeline("token-classification", model, aggregation_strategy="first")
    largest = 0.0
    for text, own in zip(texts, ours, strict=True):
        theirs = tag(text)
        if [(s["label"], s["start"], s["end"]) for s in own] != [
            (s["entity_group"], s["start"], s["end"]) for s in theirs
        ]:
            print(f"spans differ: {own}, not {theirs}")
            largest = float("inf")
            continue
        largest = max(
            [largest, *(abs(a["score"] - b["score"]) for a, b in zip(own, theirs, strict=True))]
        )
    print(f"{sum(map(len, ours))} spans")
    return largest


def largest_error(binary: str, model: str, subject: str, texts: list[str]) -> float:
    config = AutoConfig.from_pretrained(model)
    kind = (config.architectures or [""])[0]
    if kind.endswith("ForTokenClassification"):
        return compare_spans(run_ingot(binary, ["classify", subject], texts)["spans"], model, texts)
    if not kind.endswith("ForSequenceClassification"):
        theirs = SentenceTransformer(model).encode(texts, batch_size=1, convert_to_tensor=True)
        return compare(run_ingot(binary, ["embed", subject], texts)["embeddings"], theirs)
    if config.num_labels == 1:
        pairs = [(QUERY, text) for text in texts]
        theirs = CrossEncoder(model).predict(pairs, batch_size=1, convert_to_tensor=True)
        return compare(
            run_ingot(binary, ["rerank", subject, "--query", QUERY], texts)["scores"], theirs
        )
    ours = run_ingot(binary, ["classify", subject], texts)
    rows = pipeline("text-classification", model, top_k=None, truncation=True)(texts)
    scores = [{entry["label"]: entry["score"] for entry in row} for row in rows]
    return compare(
        ours["all_scores"], torch.tensor([[s[n] for n in ours["all_labels"]] for s in scores])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    parser.add_argument("model")
    parser.add_argument("--file", type=Path)
    parser.add_argument("--quantized", help="run this file of Ingot's in the model's place")
    arguments = parser.parse_args()

    texts = arguments.file.read_text(encoding="utf-8").splitlines() if arguments.file else []
    texts += NAMES + [" ".join(t.split()) for t in SAMPLES.values() if t and "\0" not in t]
    texts.append(" ".join(NAMES * 30))  # Longer than most models read.
    subject = arguments.quantized or arguments.model
    error = largest_error(arguments.ingot_binary, arguments.model, subject, texts)
    print(f"{len(texts)} texts, largest error: {error:.2g}")
    if not arguments.quantized and not error <= TOLERANCE:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
