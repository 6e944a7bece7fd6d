"""Running an encoder."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from ingot import _native
from ingot._values import Path, several

Floats: TypeAlias = npt.NDArray[np.float32]


class CutWarning(UserWarning):
    """A text was longer than the model reads."""


class Span(NamedTuple):
    begin: int  # As indices of the string.
    end: int
    text: str
    label: str
    score: float


def _warn_of_cuts(cut_tokens: list[int]) -> None:
    if cut := [index for index, count in enumerate(cut_tokens) if count > 0]:
        message = f"{len(cut)} of the {len(cut_tokens)} texts were cut, first at index {cut[0]}"
        warnings.warn(message, CutWarning, stacklevel=3)


def _span_of(data: bytes, begin: int, end: int, label: str, score: float) -> Span:
    first, text = len(data[:begin].decode()), data[begin:end].decode()
    return Span(first, first + len(text), text, label, score)


class Encoder:
    """A model that embeds, classifies, reranks or tags. Any number of threads may call it.

    Texts are cut at `max_tokens`, or else at the model's own limit, with a CutWarning.
    """

    def __init__(
        self, name: Path, *, threads: int | None = None, max_tokens: int | None = None
    ) -> None:
        self._native = _native.Encoder.open(name, threads)
        self._max_tokens = max_tokens or 0
        self._options = _native.ReadingOptions(self._max_tokens, None, None)

    @property
    def labels(self) -> list[str]:
        return self._native.labels()

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt_name: str | None = None,
        prompt: str | None = None,
    ) -> Floats:
        """[texts, width], or for one string [width]."""
        options = _native.ReadingOptions(self._max_tokens, prompt_name, prompt)
        values, cut_tokens = self._native.embed(_listed(texts), options)
        _warn_of_cuts(cut_tokens)
        return values.reshape(-1) if isinstance(texts, str) else values

    def classify(
        self, texts: str | Iterable[str], seconds: str | Iterable[str] | None = None
    ) -> Floats:
        """[texts, labels], or for one string [labels]. `seconds` pairs each text with another."""
        others = [] if seconds is None else _listed(seconds)
        values, cut_tokens = self._native.classify(_listed(texts), others, self._options)
        _warn_of_cuts(cut_tokens)
        return values.reshape(-1) if isinstance(texts, str) else values

    def rerank(self, query: str, documents: Iterable[str]) -> Floats:
        """A score for each document. The higher, the better it fits."""
        values, cut_tokens = self._native.rerank(query, list(several(documents)), self._options)
        _warn_of_cuts(cut_tokens)
        return values.reshape(-1)

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        """The labelled spans of each text."""
        listed = list(several(texts))
        spans, cut_tokens = self._native.tag(listed, self._options)
        _warn_of_cuts(cut_tokens)
        return [
            [_span_of(text.encode(), *span) for span in own]
            for text, own in zip(listed, spans, strict=True)
        ]


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(several(texts))
