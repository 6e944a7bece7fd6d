"""Writes the losses of the tiny encoders on a few records, and a gradient of each.

Usage: python tools/oracles/encoder_training_golden.py TESTDATA_DIR

The losses are those of transformers' own classes and of sentence-transformers. The gradient is
that of the first block's queries, which every other operation lies behind.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from encoder_golden import POOLINGS, TEXTS
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import (
    CoSENTLoss,
    MultipleNegativesRankingLoss,
)

Case = dict[str, Any]
Records = list[dict[str, Any]]

FIRSTS = [TEXTS[0], TEXTS[1], "When is the furnace lit?"]
SECONDS = ["Scrap comes in on barges.", "Nobody hurries.", TEXTS[4]]
THIRDS = ["a", "The clerk stamps a number.", "They watch the colour."]
KEPT_ROWS = 2


def case_of(name: str, records: Records, model: torch.nn.Module, loss: torch.Tensor) -> Case:
    model.zero_grad()
    torch.autograd.backward(loss)
    queries = r"\.0\..*(query|q_lin|q_proj|attn\.q|Wqkv)\.weight"
    gradient = next(v.grad for k, v in model.named_parameters() if re.search(queries, k))
    assert gradient is not None
    values = [float(f"{value:.6g}") for value in gradient[:KEPT_ROWS].flatten().tolist()]
    return {"model": name, "records": records, "loss": loss.item(), "gradient": values}


def embedder_cases(folder: Path) -> Iterator[Case]:
    model = SentenceTransformer(str(folder)).eval()
    prompt = model.prompts.get(model.default_prompt_name or "")

    def embed(texts: list[str]) -> torch.Tensor:
        vectors = model(model.preprocess(texts, prompt=prompt))["sentence_embedding"]
        return torch.as_tensor(vectors[:, : model.truncate_dim])

    def scored() -> Case:
        scores = [4.5, 1.0, 2.0]
        loss = CoSENTLoss(model).compute_loss_from_embeddings(
            [embed(FIRSTS), embed(SECONDS)], torch.tensor(scores)
        )
        rows = zip(FIRSTS, SECONDS, scores, strict=True)
        records = [{"sentence1": a, "sentence2": b, "score": score} for a, b, score in rows]
        return case_of(folder.name, records, model, loss)

    yield scored()
    for columns in ([FIRSTS, SECONDS], [FIRSTS, SECONDS, THIRDS]):
        loss = MultipleNegativesRankingLoss(model).compute_loss_from_embeddings(
            [embed(texts) for texts in columns], torch.zeros(0)
        )
        names = ("anchor", "positive", "negative")
        records = [dict(zip(names, row, strict=False)) for row in zip(*columns, strict=True)]
        yield case_of(folder.name, records, model, loss)
    for mode in POOLINGS if folder.name == "bert_embed" else ():
        model[1].pooling_mode = mode
        yield scored() | {"pooling": mode}


def labelled_case(folder: Path, records: Records, targets: torch.Tensor) -> Case:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    if model.config.num_labels == 1:
        model.config.problem_type = "multi_label_classification"
    columns = [[record[key] for record in records] for key in list(records[0])[:-1]]
    inputs = tokenizer(*columns, padding=True, truncation=True, return_tensors="pt")
    return case_of(folder.name, records, model, model(**inputs, labels=targets).loss)


def classifier_cases(encoders: Path) -> Iterator[Case]:
    rows = zip(SECONDS, ["hot", "cold", "warm"], strict=True)
    single: Records = [{"text": text, "label": label} for text, label in rows]
    for name in ("distilbert_classify", "modernbert_classify"):
        yield labelled_case(encoders / name, single, torch.tensor([2, 0, 1]))
    sets = zip(FIRSTS, [["hot", "warm"], [], ["cold"]], strict=True)
    yield labelled_case(
        encoders / "xlmr_classify",
        [{"text": text, "labels": labels} for text, labels in sets],
        torch.tensor([[0.0, 1, 1], [0, 0, 0], [1, 0, 0]]),
    )
    pairs = zip(FIRSTS, SECONDS, [1, 0, 1], strict=True)
    yield labelled_case(
        encoders / "bert_rerank",
        [{"query": query, "passage": text, "label": label} for query, text, label in pairs],
        torch.tensor([[1.0], [0], [1]]),
    )


def tagger_case(folder: Path) -> Case:
    """A word's later tokens go on with its span."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForTokenClassification.from_pretrained(folder).eval()
    words = ["The", "bronze", "ladle", "cools"]
    tags = ["O", "B-METAL", "B-TOOL", "O"]
    inputs = tokenizer(" ".join(words), return_tensors="pt")
    owners = inputs.word_ids()
    labels = [-100] * len(owners)
    for i, word in enumerate(owners):
        if word is not None:
            tag = tags[word].replace("B-", "I-") if owners[i - 1] == word else tags[word]
            labels[i] = model.config.label2id[tag]
    loss = model(**inputs, labels=torch.tensor([labels])).loss
    return case_of(folder.name, [{"tokens": words, "ner_tags": tags}], model, loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("testdata", type=Path)
    encoders = parser.parse_args().testdata / "encoders"
    cases = [*classifier_cases(encoders), tagger_case(encoders / "roberta_tag")]
    for name in ("bert_embed", "mpnet_embed", "qwen3_embed"):
        cases.extend(embedder_cases(encoders / name))
    (encoders / "training.json").write_text(json.dumps({"cases": cases}) + "\n")


if __name__ == "__main__":
    main()
