"""How peers.py times and scores each kind of runtime."""

import contextlib
import json
import os
import re
import shlex
import statistics
import subprocess
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from peer_quality import SCORED, WINDOW, mean_kl, saved_logits

PREFILL = 512
DECODE = 64
SHOWN_ERROR = 1500  # Characters from the end of a failed program's log.

Speeds = dict[str, float]  # Tokens a second, under "prefill" and "decode".


@dataclass
class Engine(ABC):
    """One runtime with one model file and one choice of settings."""

    name: str
    program: str
    file: Path
    settings: str
    threads: int
    environment: dict[str, str] = field(default_factory=dict)
    scorer: str | None = None

    @abstractmethod
    def speeds(self, depth: int, repeats: int) -> Speeds:
        """Warms up, and then times prefill and decode with `depth` tokens in the cache."""

    @abstractmethod
    def kl(self, reference: Path) -> float | None:
        """The mean KL from the reference, or None if there is no way to score."""

    def close(self) -> None:  # noqa: B027
        """Ends any process that stays loaded between calls."""

    def parts(self) -> list[Path]:
        """The files that hold the model."""
        return [self.file]

    def output_of(self, *command: object) -> str:
        words = [*map(str, command), *shlex.split(self.settings)]
        # llama.cpp's programs may leave a log in the folder that they run in.
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                words,
                cwd=folder,
                env=os.environ | self.environment,
                capture_output=True,
                text=True,
                errors="replace",
            )
        if done.returncode != 0:
            raise SystemExit(f"{shlex.join(words)} failed:\n{done.stderr[-SHOWN_ERROR:]}")
        return done.stdout + "\n" + done.stderr

    def json_of(self, *command: object) -> Any:
        return json.JSONDecoder().raw_decode(self.output_of(*command).lstrip())[0]


class Ingot(Engine):
    def speeds(self, depth: int, repeats: int) -> Speeds:
        report = self.json_of(
            *(self.program, "bench", "model", self.file, "--json", "--threads", self.threads),
            *("--prefill", PREFILL, "--decode", DECODE, "--depth", depth, "--repeats", repeats),
        )
        return {phase: report[f"{phase}_tokens_per_s"] for phase in ("prefill", "decode")}

    def kl(self, reference: Path) -> float:
        return mean_kl(reference, self.predict)

    def tokenize(self, text: Path) -> list[int]:
        report = self.json_of(self.program, "tokenize", self.file, "--file", text, "--json")
        return list(report["tokens"])

    def predict(self, window: list[int]) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            ids, logits = Path(folder, "ids.txt"), Path(folder, "logits.safetensors")
            ids.write_text(" ".join(map(str, window)), encoding="utf-8")
            self.output_of(
                *(self.program, "eval", self.file, "--data", ids, "--ids", "--context", WINDOW),
                *("--save-logits", logits, "--threads", self.threads),
            )
            return saved_logits(logits)


class Llama(Engine):
    """A program of llama.cpp or of a fork. Its `scorer` is the same build's llama-perplexity."""

    def common_flags(self) -> list[object]:
        return ["-m", self.file, "-t", self.threads]

    def kl(self, reference: Path) -> float | None:
        if self.scorer is None:
            return None
        output = self.output_of(
            *(self.scorer, *self.common_flags(), "-c", WINDOW, "-b", WINDOW),
            *("--kl-divergence", "--kl-divergence-base", reference),
        )
        found = re.search(r"Mean +KLD: +([\d.]+)", output)
        if found is None:
            raise SystemExit(f"{self.scorer} gave no KL:\n{output[-SHOWN_ERROR:]}")
        return float(found[1])


class LlamaBench(Llama):
    def speeds(self, depth: int, repeats: int) -> Speeds:
        tests = self.json_of(
            *(self.program, *self.common_flags(), "-o", "json"),
            *("-p", PREFILL, "-n", DECODE, "-r", repeats, *(("-d", depth) if depth else ())),
        )
        return {
            "prefill" if test["n_prompt"] else "decode": statistics.median(test["samples_ts"])
            for test in tests
        }


class SweepBench(Llama):
    """ik_llama.cpp's llama-sweep-bench, since its llama-bench cannot time a prefill at a depth."""

    def speeds(self, depth: int, repeats: int) -> Speeds:
        output = self.output_of(
            *(self.program, *self.common_flags(), "--output-format", "jsonl", "--warmup-batch"),
            *("-c", depth + PREFILL, "-ub", PREFILL, "-n", DECODE, "-nrep", repeats),
            # The warm-up of one token would stay in the cache, and leave no room for the batch's.
            *("--sweep-stride", max(depth // PREFILL, 1), "--no-warmup"),
        )
        for line in re.findall(r'\{"n_kv_max".*\}', output):
            step = json.loads(line)
            if (step["n_kv"], step["pp"]) == (depth, PREFILL):
                return {"prefill": step["speed_pp"], "decode": step["speed_tg"]}
        raise SystemExit(f"{self.program} timed no {PREFILL} tokens at a depth of {depth}")


class InPython(Engine):
    """A library that peer_worker.py keeps loaded, in the interpreter that `program` names."""

    library: str
    worker: subprocess.Popen[str] | None = None

    def ask(self, **request: object) -> Any:
        if self.worker is None:
            script = Path(__file__).with_name("peer_worker.py")
            self.worker = subprocess.Popen(
                [self.program, script, self.library, self.file, str(self.threads), self.settings],
                env=os.environ | self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        assert self.worker.stdin and self.worker.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self.worker.stdin, flush=True)
        answer = self.worker.stdout.readline()
        if not answer:
            raise SystemExit(f"{self.name} failed on {self.file} with '{self.settings}'")
        return json.loads(answer)

    def speeds(self, depth: int, repeats: int) -> Speeds:
        return dict(self.ask(depth=depth, prefill=PREFILL, decode=DECODE, repeats=repeats))

    def kl(self, reference: Path) -> float:
        return mean_kl(reference, self.predict)

    def predict(self, window: list[int]) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "logits.npy")
            self.ask(tokens=window[: SCORED.stop], first=SCORED.start, output=str(path))
            return np.load(path)

    def close(self) -> None:
        if self.worker is not None:
            self.worker.communicate()
            self.worker = None


class OpenVino(InPython):
    library = "openvino"

    def parts(self) -> list[Path]:
        return sorted(self.file.glob("openvino_model.*"))


class OnnxRuntime(InPython):
    library = "onnxruntime"

    def parts(self) -> list[Path]:
        return sorted(self.file.glob("*.onnx*"))


ENGINES: dict[str, type[Engine]] = {
    "ingot": Ingot,
    "llama-bench": LlamaBench,
    "llama-sweep-bench": SweepBench,
    "openvino-genai": OpenVino,
    "onnxruntime-genai": OnnxRuntime,
}
