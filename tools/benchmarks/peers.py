"""Times Ingot beside its peers in alternating rounds, and prints tables with each size and KL.

Usage: python tools/benchmarks/peers.py CONFIG RESULTS [--tests ...] [--models ...] [--rounds N]

CONFIG is TOML, and peers.example.toml explains it. RESULTS is JSON, which performance_chart.py
draws. A run replaces the rows that it measures and keeps the others, so a table can be made in
parts; `--rounds 0` only prints it. This needs NumPy.
"""

import argparse
import hashlib
import itertools
import json
import re
import statistics
import sys
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from peer_engines import ENGINES, PREFILL, Engine, Ingot, Speeds
from peer_quality import write_reference
from peer_report import Json, markdown, row_of

DEPTH = 4096
# After the first round, settings stay only if in some phase they have this share of the speed of
# their runtime's best.
CLOSE = 0.85


@dataclass
class Test:
    depth: int
    titles: dict[str, str]  # Of the row that each phase gives.


TESTS = {
    "short": Test(0, {"prefill": f"prefill {PREFILL}", "decode": "decode"}),
    "equal-kl": Test(0, {"decode": "decode at equal KL"}),
    "long": Test(DEPTH, {phase: f"{phase} after {DEPTH:,}" for phase in ("prefill", "decode")}),
    "avx2": Test(0, {"prefill": f"prefill {PREFILL}, AVX2", "decode": "decode, AVX2"}),
}


@dataclass
class Entrant:
    engine: Engine
    rounds: list[Speeds] = field(default_factory=list)

    def speeds(self, phase: str) -> list[float]:
        return [speeds[phase] for speeds in self.rounds]

    def median(self, phase: str) -> float:
        return statistics.median(self.speeds(phase))


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def fingerprint(paths: list[Path], *facts: object) -> str:
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr((stamps, facts)).encode()).hexdigest()[:16]


def engines_for(config: Json, name: str, test: str, model: str) -> list[Engine]:
    """One for each of a runtime's files and settings, or none if it takes no part."""
    runtime = config["runtimes"][name]
    if test not in runtime:
        return []
    chosen = runtime | runtime[test] | runtime[test].get(model, {})
    if model not in chosen.get("models", [model]):
        return []
    if chosen["engine"] not in ENGINES:
        raise SystemExit(f"{name}: the engine must be one of {', '.join(ENGINES)}")
    files = [Path(file.format(model=model)) for file in chosen["files"]]
    for path in [*files, *(Path(chosen[key]) for key in ("program", "scorer") if key in chosen)]:
        if not path.is_absolute() or not path.exists():
            raise SystemExit(f"{name}: {path} is not the absolute path of a file or folder")
    return [
        ENGINES[chosen["engine"]](
            name,
            chosen["program"],
            file,
            settings,
            config["threads"],
            chosen.get("environment", {}),
            chosen.get("scorer"),
        )
        for file, settings in itertools.product(files, chosen.get("settings", [""]))
    ]


def reference_for(config: Json, model: str) -> Path:
    folder, windows = Path(config["models"][model]["float"]), config["models"][model]["windows"]
    text = Path(config["text"])
    name = fingerprint([text, *sorted(folder.glob("*.safetensors"))], windows)
    path = Path(config["cache"], f"{name}.reference")
    if not path.exists():
        note(f"{model}: predicting in float")
        program = next(iter(config["runtimes"].values()))["program"]
        tokens = Ingot("float", program, folder, "", config["threads"]).tokenize(text)
        exact = Ingot("float", program, folder, "--dtype f32", config["threads"])
        path.parent.mkdir(parents=True, exist_ok=True)
        write_reference(path, tokens, windows, exact.predict)
    return path


def kl_of(config: Json, model: str, engine: Engine) -> float | None:
    """Scores again only when the program, the file or the settings have changed."""
    reference = reference_for(config, model)
    inputs = [reference, Path(engine.scorer or engine.program), *engine.parts()]
    path = reference.with_name(f"{fingerprint(inputs, engine.settings, engine.environment)}.kl")
    if not path.exists():
        note(f"{model}: scoring {engine.name} {engine.file.name} {engine.settings}")
        kl = engine.kl(reference)
        engine.close()
        path.write_text(json.dumps(kl), encoding="utf-8")
    known: float | None = json.loads(path.read_text(encoding="utf-8"))
    return known


def best_of(entrants: list[Entrant], name: str, phase: str) -> Entrant:
    own = (entrant for entrant in entrants if entrant.engine.name == name)
    return max(own, key=lambda entrant: entrant.median(phase))


def is_close(entrant: Entrant, entrants: list[Entrant], test: Test) -> bool:
    return any(
        entrant.median(phase) >= CLOSE * best_of(entrants, entrant.engine.name, phase).median(phase)
        for phase in test.titles
    )


def race(engines: list[Engine], test: Test, rounds: int, repeats: int) -> list[Entrant]:
    entrants = [Entrant(engine) for engine in engines]
    for index in range(rounds):
        for entrant in entrants:
            engine, start = entrant.engine, time.monotonic()
            speeds = engine.speeds(test.depth, repeats)
            entrant.rounds.append(speeds)
            note(
                f"  round {index + 1}: {speeds['prefill']:7.1f} {speeds['decode']:6.1f} in "
                f"{time.monotonic() - start:3.0f} s  {engine.name} {engine.file.name} "
                f"{engine.settings}"
            )
        if index == 0:
            behind = [entrant for entrant in entrants if not is_close(entrant, entrants, test)]
            for entrant in behind:
                entrant.engine.close()
                entrants.remove(entrant)
    for entrant in entrants:
        entrant.engine.close()
    return entrants


def run_of(config: Json, model: str, entrant: Entrant, phase: str, scores: bool) -> Json:
    engine = entrant.engine
    return {
        "name": engine.name,
        "is_peer": not isinstance(engine, Ingot),
        "file": engine.file.name,
        "settings": engine.settings,
        "bytes": sum(path.stat().st_size for path in engine.parts()),
        "kl": kl_of(config, model, engine) if scores else None,
        "speeds": entrant.speeds(phase),
    }


def measure(
    config: Json, test: Test, model: str, engines: list[Engine], rounds: int, scores: bool
) -> list[Json]:
    # llama-sweep-bench cannot repeat a test at a depth, so there no runtime does.
    repeats = 1 if test.depth else config["models"][model].get("repeats", 1)
    entrants = race(engines, test, rounds, repeats)
    names = dict.fromkeys(engine.name for engine in engines)
    return [
        row_of(
            f"{model}, {title}",
            [run_of(config, model, best_of(entrants, n, phase), phase, scores) for n in names],
        )
        for phase, title in test.titles.items()
    ]


def read_results(path: Path, threads: int) -> Json:
    facts = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    found = re.search(r"cpu family\s*: (.*)\nmodel\s*: (.*)\nmodel name\s*: (.*)", facts)
    processor = f"{found[3]} (family {found[1]}, model {found[2]})" if found else "Unknown"
    results: Json = {"processor": processor, "threads": threads, "rows": []}
    if path.exists():
        earlier = json.loads(path.read_text(encoding="utf-8"))
        if (earlier["processor"], earlier["threads"]) != (processor, threads):
            raise SystemExit(f"{path} is of another processor or number of threads")
        results["rows"] = earlier["rows"]
    return results


def in_order(config: Json, rows: list[Json]) -> list[Json]:
    """Of two rows with one title, the later one stays."""
    latest = {row["title"]: row for row in rows}
    titles = (title for test in TESTS.values() for title in test.titles.values())
    order = (f"{model}, {title}" for title in titles for model in config["models"])
    return [latest[title] for title in order if title in latest]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=list(TESTS))
    parser.add_argument("--models", nargs="+", help="names in CONFIG (all)")
    parser.add_argument("--beside", nargs="*", help="names of runtimes in CONFIG (all)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ingot", type=Path, help="the command under test, in place of CONFIG's")
    parser.add_argument("--no-kl", action="store_true", help="leave the files unscored")
    arguments = parser.parse_args()
    config = {"threads": 2} | tomllib.loads(arguments.config.read_text(encoding="utf-8"))
    ours, *others = config["runtimes"]
    if arguments.ingot:
        config["runtimes"][ours]["program"] = str(arguments.ingot.resolve())
    for asked, known in ((arguments.models, config["models"]), (arguments.beside, others)):
        if unknown := set(asked or []) - set(known):
            parser.error(f"{', '.join(sorted(unknown))} is not among {', '.join(known)}")
    names = [ours, *(others if arguments.beside is None else arguments.beside)]

    # Every path is checked before the long work begins.
    plan = [
        (test, model, [engine for n in names for engine in engines_for(config, n, test, model)])
        for test, model in itertools.product(arguments.tests, arguments.models or config["models"])
        if arguments.rounds > 0 and engines_for(config, ours, test, model)
    ]
    results = read_results(arguments.results, config["threads"])
    for test, model, engines in plan:
        note(f"{model}, {test}: tokens a second in prefill and decode")
        rows = measure(config, TESTS[test], model, engines, arguments.rounds, not arguments.no_kl)
        results["rows"] = in_order(config, results["rows"] + rows)
        arguments.results.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    print(markdown(results), end="")


if __name__ == "__main__":
    main()
