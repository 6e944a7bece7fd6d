"""Turns the rounds that peers.py timed into rows with ratios, and those into Markdown."""

import statistics
from typing import Any

Json = dict[str, Any]


def ratio_of(ours: Json, theirs: Json) -> Json:
    """Speeds are compared within each round, since a machine's speed drifts between rounds."""
    ratios = [a / b for a, b in zip(ours["speeds"], theirs["speeds"], strict=True)]
    return {"median": statistics.median(ratios), "low": min(ratios), "high": max(ratios)}


def row_of(title: str, runs: list[Json]) -> Json:
    """`runs` has each runtime with its best settings, and begins with the Ingot under test."""
    for run in runs:
        run["median"] = statistics.median(run["speeds"])
    for run in runs[1:]:
        run["ratio"] = ratio_of(runs[0], run)
    peers = [run for run in runs if run["is_peer"]]
    fastest = max(peers, key=lambda run: run["median"])["name"] if peers else None
    return {"title": title, "fastest_peer": fastest, "runs": runs}


def run_named(row: Json, name: str | None) -> Json:
    return next((run for run in row["runs"] if run["name"] == name), {})


def speed_text(run: Json) -> str:
    return f"{run['median']:,.{0 if run['median'] >= 100 else 1}f}"


def ratio_text(run: Json, mark: str = "") -> str:
    if "ratio" not in run:
        return ""
    ratio = run["ratio"]
    return f"{mark}{ratio['median']:.2f}{mark} ({ratio['low']:.2f} to {ratio['high']:.2f})"


def size_text(run: Json) -> str:
    return f"{run['bytes'] / 1e6:,.0f}"


def kl_text(run: Json) -> str:
    return "unscored" if run["kl"] is None else f"{run['kl']:.3f}"


def table(header: list[str], lines: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in [header, *lines])
    return head + "|---" * len(header) + "|\n" + "".join(body)


def summary_table(rows: list[Json]) -> str:
    others = (run for row in rows for run in row["runs"][1:])
    earlier = list(dict.fromkeys(run["name"] for run in others if not run["is_peer"]))
    lines = []
    for row in rows:
        ours, peer = row["runs"][0], run_named(row, row["fastest_peer"])
        both = [ours, peer] if peer else [ours]
        lines.append(
            [
                row["title"],
                speed_text(ours),
                f"{speed_text(peer)}, {peer['name']}" if peer else "",
                ratio_text(peer, "**"),
                *(ratio_text(run_named(row, name)) for name in earlier),
                " / ".join(map(size_text, both)),
                " / ".join(map(kl_text, both)),
            ]
        )
    beside = [f"Beside {name}" for name in earlier]
    return table(["Test", "Ingot", "Fastest peer", "Ratio", *beside, "MB", "KL"], lines)


def detail_table(rows: list[Json]) -> str:
    lines = [
        [
            row["title"] if run is row["runs"][0] else "",
            run["name"],
            f"`{run['settings']}`" if run["settings"] else "",
            *(text(run) for text in (speed_text, ratio_text, size_text, kl_text)),
        ]
        for row in rows
        for run in row["runs"]
    ]
    return table(["Test", "Runtime", "Settings", "Tokens/s", "Ingot's ratio", "MB", "KL"], lines)


def markdown(results: Json) -> str:
    rows = results["rows"]
    heading = f"{results['processor']}, {results['threads']} threads. Speeds are tokens a second.\n"
    return "\n".join([heading, summary_table(rows), detail_table(rows)])
