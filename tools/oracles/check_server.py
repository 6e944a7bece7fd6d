"""Runs OpenAI's own client against each route of `ingot serve`.

Usage: python tools/oracles/check_server.py INGOT MODEL ENCODER [FLAG OF SERVE ...]

MODEL's chat template must take tools.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, Literal

import openai
import pydantic

KEY = "a-key-for-this-check"
QUESTION: list[Any] = [{"role": "user", "content": "How warm is it in Oslo?"}]


class Weather(pydantic.BaseModel):  # type: ignore[misc]
    city: Literal["Oslo", "Bergen"]
    degrees: int = pydantic.Field(ge=-40, le=40)
    is_raining: bool | None


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[str]:
    """Yields the URL."""
    environment = os.environ | {"INGOT_API_KEY": KEY}
    line = [*command, "--port", "0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=environment) as server:
        assert server.stderr is not None
        try:
            yield next(note for note in server.stderr if note.startswith("Serving")).split()[-1]
        finally:
            server.terminate()
        assert "Oslo" not in server.stderr.read(), "it has logged a prompt"
    assert server.returncode == 0


def check_chat(client: Any, name: str) -> None:
    create = client.chat.completions.create
    settings = {"model": name, "messages": QUESTION, "seed": 1, "temperature": 0.8}
    whole = create(**settings, max_tokens=24, logprobs=True, top_logprobs=2, n=2)
    assert [len(choice.logprobs.content[0].top_logprobs) for choice in whole.choices] == [2, 2]
    with client.chat.completions.stream(**settings, response_format=Weather) as stream:
        streamed = stream.get_final_completion().choices[0].message.parsed
    parsed = client.chat.completions.parse(**settings, response_format=Weather)
    assert isinstance(streamed, Weather) and parsed.choices[0].message.parsed == streamed
    pieces = [
        chunk.choices[0].delta.content for chunk in create(**settings, max_tokens=24, stream=True)
    ]
    assert "".join(filter(None, pieces)) == whole.choices[0].message.content


def check_tools(client: Any, name: str) -> None:
    settings = {"model": name, "tools": [openai.pydantic_function_tool(Weather)], "temperature": 0}
    forced = {"type": "function", "function": {"name": "Weather"}}
    choice = client.chat.completions.create(
        **settings, messages=QUESTION, tool_choice=forced
    ).choices[0]
    call = choice.message.tool_calls[0]
    assert choice.finish_reason == "tool_calls"
    with client.chat.completions.stream(
        **settings, messages=QUESTION, tool_choice=forced
    ) as stream:
        streamed = stream.get_final_completion().choices[0].message.tool_calls[0]
    assert streamed.function.parsed_arguments == Weather.model_validate_json(
        call.function.arguments
    )
    turns = [*QUESTION, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "12"}]
    after = client.chat.completions.create(**settings, messages=turns, max_tokens=24)
    assert after.usage.prompt_tokens_details.cached_tokens > 0


def check_completions(client: Any, name: str) -> None:
    settings = {"model": name, "prompt": "The fire", "temperature": 0}
    whole = client.completions.create(**settings, echo=True, logprobs=1).choices[0]
    assert whole.logprobs.token_logprobs[0] is None and max(whole.logprobs.token_logprobs[1:]) <= 0
    pieces = [chunk.choices[0].text for chunk in client.completions.create(**settings, stream=True)]
    assert "The fire" + "".join(pieces) == whole.text
    try:
        client.completions.create(**settings, suffix="is out.")
    except openai.BadRequestError as error:
        assert error.param == "suffix"
    else:
        raise AssertionError("'suffix' was not refused")


def main() -> None:
    ingot, model, encoder, *flags = sys.argv[1:]
    with serving([ingot, "serve", model, *flags]) as url:
        client = openai.OpenAI(base_url=url, api_key=KEY)
        name = client.models.retrieve(client.models.list().data[0].id).id
        for check in (check_chat, check_tools, check_completions):
            check(client, name)
    texts = ["Iron rusts in Oslo.", "Tin melts."]
    line = [ingot, "embed", encoder, "--json", *(f"--text={text}" for text in texts)]
    expected = json.loads(subprocess.check_output(line))["embeddings"]
    with serving([ingot, "serve", encoder]) as url:
        embedded = openai.OpenAI(base_url=url, api_key=KEY).embeddings.create(
            model="any", input=texts
        )
    for entry, row in zip(embedded.data, expected, strict=True):
        assert all(abs(a - b) < 1e-6 for a, b in zip(entry.embedding, row, strict=True))
    print("OpenAI's client works on each route.")


if __name__ == "__main__":
    main()
