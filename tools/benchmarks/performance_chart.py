"""Draws docs/performance.svg from the first table of docs/performance.md.

Usage: python tools/benchmarks/performance_chart.py
"""

import html
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
RATIO = re.compile(r"^\| ([^|]+) \|[^|]+\|[^|]+\| \*\*([\d.]+)\*\* \(([\d.]+) to ([\d.]+)\)", re.M)
LEFT = 230
UNIT = 110
ROW = 28


def main() -> None:
    rows = RATIO.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
    bottom = ROW * (len(rows) + 1)
    width = LEFT + UNIT * max(float(row[3]) for row in rows) + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {bottom + ROW}" '
        f'width="{width:.0f}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18">Speed over that of ik_llama.cpp: the median and range of pairs</text>',
    ]
    for index, (name, median, low, high) in enumerate(rows, start=1):
        y = ROW * index
        start, end = (LEFT + UNIT * float(ratio) for ratio in (low, high))
        parts += [
            f'<text x="8" y="{y + 15}">{html.escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{UNIT * float(median):.0f}" height="20" fill="tan"/>',
            f'<path d="M{start:.0f} {y + 10}H{end:.0f}" stroke="black"/>',
            f'<text x="{end + 6:.0f}" y="{y + 15}">{median}</text>',
        ]
    parts += [
        f'<path d="M{LEFT + UNIT} {ROW - 2}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 15}" text-anchor="middle">level</text>',
        "</svg>\n",
    ]
    (DOCS / "performance.svg").write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
