"""Keeps a peer's Python library loaded for peers.py, and answers a line of JSON with another.

Usage: PEER_PYTHON tools/benchmarks/peer_worker.py openvino|onnxruntime FOLDER THREADS SETTINGS

SETTINGS are words of the form KEY=VALUE. OpenVINO takes them as properties. ONNX Runtime takes them
as paths in genai_config.json, such as search.chunk_size=256.
"""

import functools
import json
import os
import statistics
import sys
import time
from typing import Any

import numpy as np

FILL = 512  # Tokens at a time when a cache is filled.
PAUSE = 0.05  # Seconds over which the process must be idle before it answers.

Settings = dict[str, str]


class OpenVino:
    def __init__(self, folder: str, threads: int, settings: Settings) -> None:
        import openvino
        import openvino_genai

        self.openvino, self.genai, self.folder = openvino, openvino_genai, folder
        self.backend = settings.pop("ATTENTION_BACKEND", "PA")
        self.properties = settings | {"INFERENCE_NUM_THREADS": str(threads)}

    @functools.cached_property
    def pipeline(self) -> Any:
        return self.genai.LLMPipeline(
            self.folder, "CPU", ATTENTION_BACKEND=self.backend, **self.properties
        )

    @functools.cached_property
    def request(self) -> Any:
        """The pipeline gives no logits, so they come from its model, with the same properties."""
        path = f"{self.folder}/openvino_model.xml"
        model = self.openvino.Core().compile_model(path, "CPU", self.properties)
        return model.create_infer_request()

    def generate(self, tokens: list[int], count: int) -> Any:
        ids = self.openvino.Tensor(np.array([tokens], np.int64))
        return self.pipeline.generate(ids, max_new_tokens=count, ignore_eos=True).perf_metrics

    def seconds(self, past: list[int], fresh: list[int], steps: int) -> tuple[float, float]:
        if past and self.backend != "PA":
            raise SystemExit("Only ATTENTION_BACKEND=PA keeps a prefix between requests")
        decode = self.generate(past + fresh[:1], steps + 1).get_tpot().mean * steps
        prefill = self.generate(past + fresh[::-1], 1).get_ttft().mean
        return prefill / 1000, decode / 1000

    def logits(self, tokens: list[int], first: int) -> np.ndarray:
        self.request.reset_state()
        inputs = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(len(tokens))[None],
            "beam_idx": np.zeros(1, np.int32),
        }
        return np.asarray(self.request.infer(inputs)["logits"][0, first:])


class OnnxRuntime:
    def __init__(self, folder: str, threads: int, settings: Settings) -> None:
        import onnxruntime_genai

        self.genai = onnxruntime_genai
        config = self.genai.Config(folder)
        threads_key = "model.decoder.session_options.intra_op_num_threads"
        for path, value in (settings | {threads_key: str(threads)}).items():
            overlay = json.loads(value)
            for key in reversed(path.split(".")):
                overlay = {key: overlay}
            config.overlay(json.dumps(overlay))
        self.model = self.genai.Model(config)
        self.past: list[int] | None = None

    def start(self, past: list[int], room: int) -> None:
        """Leaves `past` in the cache, and reads it only if it is not there yet."""
        if past == self.past:
            self.generator.rewind_to(len(past))
            return
        parameters = self.genai.GeneratorParams(self.model)
        length = len(past) + room
        parameters.set_search_options(do_sample=False, min_length=length, max_length=length)
        self.generator: Any = self.genai.Generator(self.model, parameters)
        for first in range(0, len(past), FILL):
            self.generator.append_tokens(past[first : first + FILL])
        self.past = past

    def seconds(self, past: list[int], fresh: list[int], steps: int) -> tuple[float, float]:
        room = max(len(fresh), steps) + 3
        self.start(past, room)
        self.generator.append_tokens(fresh[:1])
        self.generator.generate_next_token()  # It only picks from the logits that are there.
        start = time.perf_counter()
        for _ in range(steps):
            self.generator.generate_next_token()
        decode = time.perf_counter() - start
        self.start(past, room)
        start = time.perf_counter()
        self.generator.append_tokens(fresh)
        return time.perf_counter() - start, decode

    def logits(self, tokens: list[int], first: int) -> np.ndarray:
        """A token at a time, since a model built for speed has logits for the last token only."""
        self.past = None
        self.start(tokens[:first], len(tokens) - first + 1)
        rows = []
        for token in tokens[first:]:
            self.generator.append_tokens([token])
            rows.append(np.array(self.generator.get_logits()).ravel())
        return np.stack(rows)


Library = OpenVino | OnnxRuntime


def speeds(
    library: Library, past: list[int], prompts: list[list[int]], steps: int
) -> dict[str, float]:
    times = [library.seconds(past, prompt, steps) for prompt in prompts]
    prefill, decode = map(statistics.median, zip(*times, strict=True))
    return {"prefill": len(prompts[0]) / prefill, "decode": steps / decode}


def wait_until_idle() -> None:
    """Threads that still spin would take time from the next runtime's turn."""
    while True:
        before = time.process_time()
        time.sleep(PAUSE)
        if time.process_time() - before < PAUSE / 10:
            return


def main() -> None:
    name, folder, threads, words = sys.argv[1:]
    # A library may print, so the answers keep the standard output to themselves.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    settings = dict(word.split("=", 1) for word in words.split())
    library: Library = (OpenVino if name == "openvino" else OnnxRuntime)(
        folder, int(threads), settings
    )
    random = np.random.default_rng(0)

    def new_tokens(count: int) -> list[int]:
        # Every vocabulary has these, and no prompt comes twice, so that none is found in a cache.
        return list(random.integers(1000, 20000, count).tolist())

    past: list[int] | None = None
    for line in sys.stdin:
        request, answer = json.loads(line), {}
        if "tokens" in request:
            np.save(request["output"], library.logits(request["tokens"], request["first"]))
        else:
            if past is None or len(past) != request["depth"]:
                past = new_tokens(request["depth"])
                library.seconds(past, new_tokens(request["prefill"]), request["decode"])
            prompts = [new_tokens(request["prefill"]) for _ in range(request["repeats"])]
            answer = speeds(library, past, prompts, request["decode"])
        wait_until_idle()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
