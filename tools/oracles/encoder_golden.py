"""Writes tiny seeded encoders, with what transformers and sentence-transformers compute on them.

Usage: python tools/oracles/encoder_golden.py TESTDATA_DIR

It takes the tokenizers of subword_golden.py. Each model in TESTDATA_DIR/encoders gets a
golden.json.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from model_golden import CORPUS
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from subword_golden import byte_places

Golden = dict[str, Any]

SIZES = {
    "vocab_size": 520,
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "max_position_embeddings": 66,
}
QUERY = "When is the furnace lit?"
# The last is longer than any of the models reads.
TEXTS = [
    "The foundry stands at the bend of the river.",
    "Größe, déjà vu: 铁匠 lights the FURNACE 😀",
    "a",
    "",
    " ".join(CORPUS.split()),
]
POOLINGS = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")


def labelled(*labels: str) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {n: i for i, n in enumerate(labels)}}


class Writer:
    def __init__(self, testdata: Path) -> None:
        self.testdata = testdata

    def save(
        self, name: str, model: hf.PreTrainedModel, tokenizer: str, **settings: object
    ) -> Path:
        """With weights that are large enough for each to matter, as its library saves it."""
        folder = self.testdata / "encoders" / name
        shutil.rmtree(folder, ignore_errors=True)
        torch.manual_seed(0)
        for key, value in model.named_parameters():
            is_gain = value.dim() == 1 and key.endswith("weight")
            value.copy_(torch.randn_like(value) * (1 if "relative" in key else 0.2) + is_gain)
        model.save_pretrained(folder)
        shutil.copy(self.testdata / "tokenizers" / f"{tokenizer}.json", folder / "tokenizer.json")
        padding, end = ("[PAD]", "[SEP]") if "word_piece" in tokenizer else ("<pad>", "</s>")
        usual = {
            "tokenizer_class": "TokenizersBackend",
            "pad_token": padding,
            "sep_token": end,
            "model_max_length": 64,
        }
        (folder / "tokenizer_config.json").write_text(json.dumps(usual | settings))
        return folder


def write_golden(folder: Path, golden: Golden) -> None:
    (folder / "README.md").unlink(missing_ok=True)
    (folder / "golden.json").write_text(json.dumps({"texts": TEXTS} | golden) + "\n")


def rounded(values: torch.Tensor) -> Any:
    return values.double().round(decimals=7).tolist()


def embeddings(model: SentenceTransformer, prompt_name: str | None = None) -> Any:
    return rounded(model.encode(TEXTS, prompt_name=prompt_name, convert_to_tensor=True))


def save_embedder(
    folder: Path, modules: list[torch.nn.Module], **settings: Any
) -> SentenceTransformer:
    SentenceTransformer(modules=[Transformer(str(folder)), *modules], **settings).save(str(folder))
    return SentenceTransformer(str(folder))


def bert_embed(writer: Writer) -> None:
    folder = writer.save(
        "bert_embed", hf.BertModel(hf.BertConfig(**SIZES)), "word_piece", model_max_length=48
    )
    head = [Dense(32, 24), Dense(24, 20, bias=False, activation_function=None), Normalize()]
    prompts = {"query": "Query: ", "document": "[MASK] a text: "}
    model = save_embedder(
        folder,
        [Pooling(32, include_prompt=False), *head],
        prompts=prompts,
        default_prompt_name="document",
    )
    golden = {"outputs": embeddings(model), "queries": embeddings(model, "query"), "poolings": {}}
    for mode in POOLINGS:
        model[1].pooling_mode = mode
        golden["poolings"][mode] = embeddings(model)
    write_golden(folder, golden)


def mpnet_embed(writer: Writer) -> None:
    """It has no modules.json, and a head of pre-training. Its texts pass the reach of its bias."""
    config = hf.MPNetConfig(**SIZES | {"max_position_embeddings": 132})
    folder = writer.save(
        "mpnet_embed", hf.MPNetForMaskedLM(config), "unigram_replace", model_max_length=130
    )
    write_golden(folder, {"outputs": embeddings(SentenceTransformer(str(folder)))})


def qwen3_embed(writer: Writer) -> None:
    config = hf.Qwen3Config(**SIZES, num_key_value_heads=1, head_dim=16)
    folder = writer.save("qwen3_embed", hf.Qwen3Model(config), "roberta")
    model = save_embedder(folder, [Pooling(32, "lasttoken"), Normalize()], truncate_dim=12)
    write_golden(folder, {"outputs": embeddings(model)})


def make_old(folder: Path) -> None:
    """As BERT was first published: with a vocab.txt, and TensorFlow's names for the norms."""
    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text(
        "".join(f"{t}\n" for t in sorted(vocabulary, key=vocabulary.get))
    )
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "max_len": 64}')
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value.clone()
        for name, value in load_file(folder / "model.safetensors").items()
    }
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def bert_rerank(writer: Writer) -> None:
    model = hf.BertForSequenceClassification(hf.BertConfig(**SIZES, num_labels=1))
    folder = writer.save("bert_rerank", model, "word_piece_cased")
    make_old(folder)
    scores = CrossEncoder(str(folder)).predict(
        [(QUERY, t or " ") for t in TEXTS], convert_to_tensor=True
    )
    write_golden(folder, {"query": QUERY, "outputs": rounded(scores[:, None])})


def write_labels(folder: Path) -> None:
    """The pipeline's score of each label, for each text, and for each as the second of a pair."""
    classify = hf.pipeline("text-classification", str(folder), top_k=None, truncation=True)
    labels = classify.model.config.id2label.values()

    def scores(texts: list[Any]) -> list[list[float]]:
        found = [{entry["label"]: entry["score"] for entry in row} for row in classify(texts)]
        return [[round(row[label], 7) for label in labels] for row in found]

    pairs = [{"text": QUERY, "text_pair": text} for text in TEXTS if text]
    write_golden(folder, {"outputs": scores(TEXTS), "query": QUERY, "pairs": scores(pairs)})


def classifiers(writer: Writer) -> None:
    labels = labelled("cold", "warm", "hot")
    distilled = hf.DistilBertConfig(
        vocab_size=520,
        dim=32,
        n_heads=2,
        hidden_dim=64,
        n_layers=2,
        max_position_embeddings=64,
        **labels,
    )
    write_labels(
        writer.save(
            "distilbert_classify", hf.DistilBertForSequenceClassification(distilled), "word_piece"
        )
    )
    several = hf.XLMRobertaConfig(
        **SIZES, **labels, type_vocab_size=1, problem_type="multi_label_classification"
    )
    write_labels(
        writer.save("xlmr_classify", hf.XLMRobertaForSequenceClassification(several), "unigram")
    )
    # Its texts are longer than the 256 positions that attention takes at a time.
    modern = hf.ModernBertConfig(
        **SIZES | {"num_hidden_layers": 4, "max_position_embeddings": 300},
        **labels,
        **dict.fromkeys(
            ("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 1
        ),
        local_attention=10,
        classifier_pooling="mean",
    )
    model = hf.ModernBertForSequenceClassification(modern)
    write_labels(writer.save("modernbert_classify", model, "roberta", model_max_length=300))


def roberta_tag(writer: Writer) -> None:
    """Each token's scores and its place, without the marks around the text."""
    config = hf.RobertaConfig(
        **SIZES, **labelled("O", "B-METAL", "I-METAL", "B-TOOL", "I-TOOL"), type_vocab_size=1
    )
    folder = writer.save("roberta_tag", hf.RobertaForTokenClassification(config), "roberta")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForTokenClassification.from_pretrained(folder)
    golden: Golden = {"scores": [], "places": []}
    for text in TEXTS:
        inputs = tokenizer(text, truncation=True, return_offsets_mapping=True)
        logits = model(torch.tensor([inputs["input_ids"]])).logits
        golden["scores"].append(rounded(logits[0, 1:-1].softmax(-1)))
        golden["places"].append(byte_places(text, inputs["offset_mapping"][1:-1]))
    write_golden(folder, golden)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("testdata", type=Path)
    writer = Writer(parser.parse_args().testdata)
    with torch.no_grad():
        for write in (bert_embed, mpnet_embed, qwen3_embed, bert_rerank, classifiers, roberta_tag):
            write(writer)


if __name__ == "__main__":
    main()
