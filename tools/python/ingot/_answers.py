"""What a language model gives back."""

import json
from collections import deque
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, NamedTuple, Self

from ingot import _native
from ingot._errors import Error


class Logprob(NamedTuple):
    """In nats, before any penalty, format or temperature."""

    token: int
    logprob: float
    top: dict[int, float]  # By token, the likeliest first.


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Answer:
    text: str  # Without reasoning and calls.
    reasoning: str
    tool_calls: list[ToolCall]
    cut_short: bool  # By a limit. It then need not fit its format, and has no calls.
    stop_reason: str  # stop_token, stop_string, max_tokens or context_full.
    tokens: list[int] = field(repr=False)
    logprobs: list[Logprob] = field(repr=False)
    prompt_tokens: int
    reused_tokens: int

    def __str__(self) -> str:
        return self.text

    def json(self) -> Any:
        """The text, parsed. Raises if the answer was cut short."""
        if self.cut_short:
            raise Error(f"the answer was cut short, by {self.stop_reason}", "cut_short")
        return json.loads(self.text)

    def message(self) -> dict[str, Any]:
        """The assistant's turn, to append to the messages."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
                for call in self.tool_calls
            ]
        return message


def _answer_of(fields: dict[str, Any]) -> Answer:
    fields.pop("prompt_logprobs")
    fields["logprobs"] = [Logprob(*each) for each in fields["logprobs"]]
    fields["tool_calls"] = [
        ToolCall(call_id, name, json.loads(arguments))
        for call_id, name, arguments in fields["tool_calls"]
    ]
    return Answer(**fields)


class Stream:
    """Yields an answer's text as it comes. Closing it, or dropping it, stops the model."""

    def __init__(self, submission: _native.Submission) -> None:
        self._submission: _native.Submission | None = submission
        self._pieces: deque[str] = deque()
        self._fields: dict[str, Any] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while not self._pieces and self._submission is not None:
            self._wait(self._submission)
        if not self._pieces:
            raise StopIteration
        return self._pieces.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def close(self) -> None:
        if self._submission is not None:
            self._submission.cancel()
        self._submission = None

    def answer(self) -> Answer:
        """Waits for the end, and returns the whole of it."""
        return _answer_of(dict(self._whole()))

    def _whole(self) -> dict[str, Any]:
        while self._submission is not None:
            self._wait(self._submission)
        if self._fields is None:
            raise Error("the stream ended before its answer did", "cancelled")
        return self._fields

    def _wait(self, submission: _native.Submission) -> None:
        try:
            for _, piece, fields in submission.wait():
                if piece:
                    self._pieces.append(piece)
                if fields is not None:
                    self._fields = fields
                    self._submission = None
        except BaseException:
            self.close()
            raise
