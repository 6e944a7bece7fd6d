"""Times a server of OpenAI's protocol with several clients, or loads it with bad ones too.

Usage: python tools/benchmarks/serving.py speed URL [URL ...] [--clients 8] [--rounds 5]
       python tools/benchmarks/serving.py schema URL [--rounds 5]
       python tools/benchmarks/serving.py load URL PID [--seconds 600]

All take servers on this machine that are running. `speed` takes turns among them, and `schema`
between free answers and ones under a schema. `speed` and `load` compare each answer with the one
that its request gets alone.
"""

import argparse
import contextlib
import http.client
import json
import random
import socket
import statistics
import sys
import time
import urllib.parse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROUTE = "/v1/chat/completions"
TOPICS = ["bridges", "bees", "glass", "tides", "salt", "maps", "clocks", "bread", "rivers", "iron"]
Body = dict[str, Any]
# What the timed lists hold.
ITEMS: dict[str, Body] = {
    "objects": {
        "properties": {
            "name": {"type": "string"},
            "year": {"type": "integer"},
            "kind": {"enum": ["event", "person", "place"]},
            "is_known": {"type": "boolean"},
        },
        "required": ["name", "year", "kind", "is_known"],
    },
    "strings": {"type": "string"},
    "strings of a length": {"type": "string", "minLength": 20, "maxLength": 80},
    "any objects": {"type": "object"},
}


def body_of(number: int, tokens: int) -> Body:
    topic = TOPICS[number % len(TOPICS)]
    question = f"Essay {number}: write a long, detailed history of {topic}, in ten paragraphs."
    return {
        "messages": [{"role": "user", "content": question}],
        "max_tokens": tokens,
        "temperature": 0,
    }


def post(url: str, data: bytes) -> tuple[int, Any]:
    netloc = urllib.parse.urlsplit(url).netloc
    with contextlib.closing(http.client.HTTPConnection(netloc, timeout=120)) as connection:
        connection.request("POST", ROUTE, data, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def answer_to(url: str, body: Body) -> tuple[str, int]:
    status, reply = post(url, json.dumps(body).encode())
    if status != 200:
        raise RuntimeError(f"{status}: {reply}")
    return reply["choices"][0]["message"]["content"], reply["usage"]["completion_tokens"]


def measure_speed(urls: list[str], clients: int, rounds: int, tokens: int) -> None:
    speeds: dict[str, list[float]] = {url: [] for url in urls}
    alike: Counter[str] = Counter()
    for turn in range(rounds):
        bodies = [body_of(turn * clients + client, tokens) for client in range(clients)]
        for url in urls:
            began = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                answers = list(pool.map(answer_to, [url] * clients, bodies))
            speeds[url].append(sum(count for _, count in answers) / (time.perf_counter() - began))
            if turn == 0:
                alike[url] = sum(
                    answer_to(url, b) == a for b, a in zip(bodies, answers, strict=True)
                )
    for url, own in speeds.items():
        ratio = statistics.median(a / b for a, b in zip(speeds[urls[0]], own, strict=True))
        print(
            f"{url}: {statistics.median(own):.0f} tokens/s; the first has {ratio:.2f} of that; "
            f"{alike[url]} of {clients} answers are those that they are alone"
        )


def under(schema: Body) -> Body:
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def speed_of(url: str, body: Body) -> float:
    began = time.perf_counter()
    _, count = answer_to(url, body)
    return count / (time.perf_counter() - began)


def measure_schemas(url: str, rounds: int, tokens: int) -> None:
    for name, item in ITEMS.items():
        endless = under({"type": "array", "items": item, "minItems": tokens})
        ratios = []
        for turn in range(rounds + 1):
            body = body_of(turn, tokens)
            answer_to(url, body | {"max_tokens": 1})  # So that neither side reads the prompt.
            ratios.append(speed_of(url, body | endless) / speed_of(url, body))
        first, *later = ratios
        print(
            f"{name}: {statistics.median(later):.2f} ({min(later):.2f} to {max(later):.2f}) of "
            f"free decode; {first:.2f} the first time"
        )


def send_raw(url: str, data: bytes, pause: float, pieces: int = 1) -> None:
    """Sends it in pieces with a pause after each, and leaves without reading."""
    parts = urllib.parse.urlsplit(url)
    with (
        contextlib.suppress(OSError),
        socket.create_connection((parts.hostname, parts.port)) as link,
    ):
        size = -(-len(data) // pieces)
        for first in range(0, len(data), size):
            link.sendall(data[first : first + size])
            time.sleep(pause)


def misbehave(url: str, chance: random.Random) -> str:
    """Returns what it did. Raises if the server took what it should refuse."""
    body = json.dumps(body_of(chance.randrange(1000), 4000) | {"stream": chance.random() < 0.5})
    raw = f"POST {ROUTE} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    kind = chance.choice(
        ["malformed", "oversized", "too long", "slow", "abandoned", "noise", "schema"]
    )
    refused = {
        "malformed": body[: chance.randrange(len(body))].encode(),
        "oversized": b" " * 5_000_000,
        "too long": json.dumps(
            {"messages": [{"role": "user", "content": "a " * 500_000}]}
        ).encode(),
    }
    if kind in refused:
        status, reply = post(url, refused[kind])
        if status not in (400, 413):
            raise RuntimeError(f"a request that was {kind} got {status}: {reply}")
    elif kind == "schema":
        low = chance.randrange(10**6)
        schema = {"type": "integer", "minimum": low, "maximum": low + 99}
        text, _ = answer_to(url, body_of(low, 16) | under(schema))
        if not low <= int(text) <= low + 99:
            raise RuntimeError(f"{text} does not fit {schema}")
    elif kind == "slow":
        send_raw(url, raw, chance.choice([0.02, 0.02, 1.0]), pieces=30)
    else:
        send_raw(url, raw if kind == "abandoned" else chance.randbytes(3000), chance.random() / 2)
    return kind


def apply_load(url: str, pid: int, seconds: float) -> int:
    bodies = [body_of(number, 24) | {"temperature": 0.8, "seed": number} for number in range(20)]
    expected = [answer_to(url, body) for body in bodies]
    end = time.monotonic() + seconds

    def work(client: int) -> Counter[str]:
        chance = random.Random(client)
        done: Counter[str] = Counter()
        while time.monotonic() < end:
            if client % 2 == 0:
                done[misbehave(url, chance)] += 1
                continue
            number = chance.randrange(len(bodies))
            done["right" if answer_to(url, bodies[number]) == expected[number] else "WRONG"] += 1
        return done

    with ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(work, client) for client in range(16)]
        for tenth in range(1, 11):
            time.sleep(seconds / 10)
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            print(f"after {tenth * seconds / 10:.0f} s: {pages * 4096 / 1e6:.0f} MB", flush=True)
    total = sum((client.result() for client in clients), Counter[str]())
    print(dict(total))
    return 1 if total["WRONG"] else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    speed = verbs.add_parser("speed")
    speed.add_argument("urls", nargs="+")
    speed.add_argument("--clients", type=int, default=8)
    speed.add_argument("--rounds", type=int, default=5)
    speed.add_argument("--tokens", type=int, default=128)
    schema = verbs.add_parser("schema")
    schema.add_argument("url")
    schema.add_argument("--rounds", type=int, default=5)
    schema.add_argument("--tokens", type=int, default=128)
    load = verbs.add_parser("load")
    load.add_argument("url")
    load.add_argument("pid", type=int)
    load.add_argument("--seconds", type=float, default=600)
    arguments = parser.parse_args()
    if arguments.verb == "load":
        return apply_load(arguments.url, arguments.pid, arguments.seconds)
    if arguments.verb == "schema":
        measure_schemas(arguments.url, arguments.rounds, arguments.tokens)
    else:
        measure_speed(arguments.urls, arguments.clients, arguments.rounds, arguments.tokens)
    return 0


if __name__ == "__main__":
    sys.exit(main())
