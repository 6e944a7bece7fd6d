"""Draws docs/performance.svg from the results of peers.py.

Usage: python tools/benchmarks/performance_chart.py RESULTS [--output SVG]
"""

import argparse
import html
import json
from pathlib import Path

from peer_report import run_named

DOCS = Path(__file__).resolve().parents[2] / "docs"
LEFT = 230
UNIT = 110
RIGHT = 190  # Room for a ratio and a peer's name.
ROW = 28


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--output", type=Path, default=DOCS / "performance.svg")
    arguments = parser.parse_args()
    rows = [
        (row["title"], run_named(row, row["fastest_peer"]))
        for row in json.loads(arguments.results.read_text(encoding="utf-8"))["rows"]
        if row["fastest_peer"]
    ]
    if not rows:
        raise SystemExit(f"{arguments.results} has no row with a peer")
    bottom = ROW * (len(rows) + 1)
    width = LEFT + UNIT * max(1, *(peer["ratio"]["high"] for _, peer in rows)) + RIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {bottom + ROW}" '
        f'width="{width:.0f}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18">Speed over the fastest peer: the median and range of rounds</text>',
    ]
    for index, (name, peer) in enumerate(rows, start=1):
        y = ROW * index
        median = peer["ratio"]["median"]
        start, end = (LEFT + UNIT * peer["ratio"][bound] for bound in ("low", "high"))
        label = html.escape(f"{median:.2f}, {peer['name']}")
        parts += [
            f'<text x="8" y="{y + 15}">{html.escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{UNIT * median:.0f}" height="20" fill="tan"/>',
            f'<path d="M{start:.0f} {y + 10}H{end:.0f}" stroke="black"/>',
            f'<text x="{max(end, LEFT + UNIT) + 6:.0f}" y="{y + 15}">{label}</text>',
        ]
    parts += [
        f'<path d="M{LEFT + UNIT} {ROW - 2}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 15}" text-anchor="middle">level</text>',
        "</svg>\n",
    ]
    arguments.output.write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
