"""Scores quantized encoders on a task, beside their float model.

Usage: python tools/benchmarks/encoder_quality.py INGOT_BINARY DATA FLOAT_MODEL [FILE ...]

DATA ending in .csv is STS-B, with two sentences and their similarity in each row. The score is
Spearman's correlation of the embeddings' cosines with those. Any other DATA is SST-2, with a
sentence, a tab and the number of its label on each line. The score is the share that is right.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr


def run(binary: str, verb: str, model: str, texts: list[str]) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write("\n".join(texts))
        file.flush()
        command = [binary, verb, model, "--file", file.name, "--json"]
        return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.asarray((first * second).sum(axis=1) / lengths)


def score_similarity(binary: str, rows: list[list[str]], models: list[str]) -> None:
    texts = [text for row in rows for text in row[:2]]
    exact = None
    for model in models:
        vectors = np.array(run(binary, "embed", model, texts)["embeddings"])
        exact = vectors if exact is None else exact
        score = spearmanr(cosines(vectors[::2], vectors[1::2]), [float(row[2]) for row in rows])[0]
        near = cosines(vectors, exact)
        print(
            f"{model}: {100 * score:.2f}; cosine to float {near.mean():.5f}, least {near.min():.5f}"
        )


def score_labels(binary: str, rows: list[list[str]], models: list[str]) -> None:
    exact = None
    for model in models:
        scores = np.array(run(binary, "classify", model, [row[0] for row in rows])["all_scores"])
        labels = scores.argmax(axis=1)
        exact = labels if exact is None else exact
        score = np.mean(labels == [int(row[1]) for row in rows])
        print(f"{model}: {100 * score:.2f}; {np.sum(labels != exact)} labels differ from float")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    lines = arguments.data.read_text(encoding="utf-8").splitlines()
    if arguments.data.suffix == ".csv":
        score_similarity(arguments.ingot_binary, list(csv.reader(lines)), arguments.models)
    else:
        score_labels(arguments.ingot_binary, [line.split("\t") for line in lines], arguments.models)


if __name__ == "__main__":
    main()
