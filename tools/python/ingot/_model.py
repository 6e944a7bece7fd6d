"""Running a language model."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from ingot import _native
from ingot._answers import Answer, Stream
from ingot._errors import Error
from ingot._values import Path, plain, several

Prompt = str | Sequence[int]
Messages = str | Sequence[Mapping[str, Any]]  # A string is one turn of the user's.

DEFAULT_MAX_TOKENS = 2048


class Options(TypedDict, total=False):
    """Sampling that is not given is the model's own, and without a seed each call has another."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    seed: int
    stop: str | Sequence[str]
    logprobs: int  # How many of the likeliest tokens come with each token's own.
    adapter: str
    # At most one of these four.
    schema: Any  # A JSON Schema, as a dict or as text, or a pydantic model.
    regex: str
    grammar: str
    choices: Sequence[str]
    # Only in a chat.
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str  # auto, none, required, or the name of the tool to call.
    parallel_tool_calls: bool
    documents: Sequence[Mapping[str, Any]]
    chat_template_kwargs: Mapping[str, Any]


def _schema_of(given: Any) -> Any:
    if isinstance(given, str):
        return json.loads(given)
    return given.model_json_schema() if hasattr(given, "model_json_schema") else given


def _body_of(options: Options, is_chat: bool) -> dict[str, Any]:
    """The request as the server takes it."""
    if unknown := set(options) - Options.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}")
    body: dict[str, Any] = {"max_tokens": DEFAULT_MAX_TOKENS}
    body |= {name: value for name, value in options.items() if value is not None}
    body["model"] = body.pop("adapter", None)
    if "schema" in body:
        schema = {"schema": _schema_of(body.pop("schema"))}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if is_chat and "logprobs" in body:
        body |= {"logprobs": True, "top_logprobs": body["logprobs"]}
    choice = body.get("tool_choice")
    if isinstance(choice, str) and choice not in ("auto", "none", "required"):
        body["tool_choice"] = {"function": {"name": choice}}
    return body


def _answers_of(streams: Iterable[Stream]) -> list[Answer]:
    started: list[Stream] = []
    try:
        started.extend(streams)
        return [stream.answer() for stream in started]
    finally:
        for stream in started:
            stream.close()


class Model:
    """A language model: an .ingot or GGUF file, a Hugging Face folder, or a hub id.

    Any number of threads may call it. Up to `places` requests run in one batch, each with up to
    `context` tokens, and each gets the tokens that it would get alone.
    """

    def __init__(
        self,
        name: Path,
        *,
        adapters: Mapping[str, Path] | None = None,
        threads: int | None = None,
        device: str = "cpu",
        places: int = 8,
        context: int | None = None,
        chat_format: str | None = None,
    ) -> None:
        self._adapters = dict(adapters or {})
        self._native = _native.Model.open(
            name, self._adapters, threads, device, places, context or 0, chat_format
        )

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(json.loads(self._native.metadata()))

    def tokenize(self, text: str, *, start: bool = True, special: bool = False) -> list[int]:
        """With `start` it adds any opening token, and with `special` it reads control tokens."""
        return self._native.tokenize(text, start, special)

    def detokenize(self, tokens: Iterable[int]) -> str:
        return self._native.detokenize([int(token) for token in tokens])

    def chat(self, messages: Messages, **options: Unpack[Options]) -> Answer:
        """Answers a conversation. None of its text becomes a special token."""
        return self.stream_chat(messages, **options).answer()

    def stream_chat(self, messages: Messages, **options: Unpack[Options]) -> Stream:
        turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self._submit(_body_of(options, True) | {"messages": turns}, True)

    def chat_all(self, chats: Iterable[Messages], **options: Unpack[Options]) -> list[Answer]:
        """Answers each, in one batch."""
        return _answers_of(self.stream_chat(messages, **options) for messages in several(chats))

    def generate(self, prompt: Prompt, **options: Unpack[Options]) -> Answer:
        """Continues a text, whose control tokens count as such, or a list of token ids."""
        return self.stream(prompt, **options).answer()

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        # In a list of one, so that a list of texts is refused and not taken for several prompts.
        return self._submit(_body_of(options, False) | {"prompt": [prompt]}, False)

    def generate_all(self, prompts: Iterable[Prompt], **options: Unpack[Options]) -> list[Answer]:
        """Continues each, in one batch."""
        return _answers_of(self.stream(prompt, **options) for prompt in several(prompts))

    def score(
        self, prompt: Prompt, continuations: Iterable[Prompt], *, adapter: str | None = None
    ) -> list[float]:
        """The log-probability of each continuation, which is tokenized apart from the prompt."""
        start = self._native.prompt(prompt) if isinstance(prompt, str) else list(prompt)
        if not start:
            raise Error("the prompt is empty")
        streams = []
        for each in several(continuations):
            tokens = self._native.continuation(each, start[-1]) if isinstance(each, str) else each
            body = {"model": adapter, "prompt": [[*start, *tokens]], "max_tokens": 0}
            streams.append(self._submit(body, False, len(tokens)))
        return [sum(row[1] for row in stream._whole()["prompt_logprobs"]) for stream in streams]

    def _submit(self, body: dict[str, Any], is_chat: bool, scored_tokens: int = 0) -> Stream:
        if body["model"] is not None and body["model"] not in self._adapters:
            raise Error(f"there is no adapter named {body['model']!r}", "not_found")
        return Stream(self._native.submit(json.dumps(body, default=plain), is_chat, scored_tokens))
