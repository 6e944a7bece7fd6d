"""Makes language models and encoders small, and runs them."""

from ingot._answers import Answer, Logprob, Stream, ToolCall
from ingot._encoder import CutWarning, Encoder, Span
from ingot._errors import Error
from ingot._jobs import qat, quantize
from ingot._model import Model, Options

__all__ = [
    "Answer",
    "CutWarning",
    "Encoder",
    "Error",
    "Logprob",
    "Model",
    "Options",
    "Span",
    "Stream",
    "ToolCall",
    "qat",
    "quantize",
]
