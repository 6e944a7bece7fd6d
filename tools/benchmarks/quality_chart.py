"""Draws docs/quality.svg from the first table under "Quality for a size" in docs/measurements.md.

Usage: python tools/benchmarks/quality_chart.py
"""

import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
COLOURS = {"llama.cpp": "#777", "Ingot, for GGUF": "#2a7ab0", "Ingot": "#b8560f"}
ROW = re.compile(r"^\| ([^|]+) \|[^|]+\| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|$", re.M)
SIZES = range(60, 111, 10)
KLS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
LEFT, RIGHT, TOP, BOTTOM = 55, 580, 40, 320


def x_of(megabytes: float) -> float:
    return LEFT + (RIGHT - LEFT) * (megabytes - SIZES[0]) / (SIZES[-1] - SIZES[0])


def y_of(kl: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * math.log(kl / KLS[0]) / math.log(KLS[-1] / KLS[0])


def axes() -> list[str]:
    parts = []
    for kl in KLS:
        parts += [
            f'<path d="M{LEFT} {y_of(kl):.0f}H{RIGHT}" stroke="#e4e4e4"/>',
            f'<text x="{LEFT - 8}" y="{y_of(kl) + 4:.0f}" text-anchor="end">{kl}</text>',
        ]
    return parts + [
        f'<text x="{x_of(size):.0f}" y="{BOTTOM + 20}" text-anchor="middle">{size} MB</text>'
        for size in SIZES
    ]


def main() -> None:
    section = (DOCS / "measurements.md").read_text(encoding="utf-8").split("## Quality for a size")
    rows = ROW.findall(section[1].split("\n#")[0])
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {RIGHT + 30} {BOTTOM + 32}" '
        f'width="{RIGHT + 30}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="20">SmolLM2-135M-Instruct: KL to float, the mean of two texts. '
        "Lower is better.</text>",
        *axes(),
    ]
    for index, (maker, colour) in enumerate(COLOURS.items(), start=1):
        points = sorted(
            (x_of(float(size)), y_of((float(first) + float(second)) / 2))
            for name, size, first, second in rows
            if name == maker
        )
        line = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
        parts += [
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>',
            *(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3.5" fill="{colour}"/>' for x, y in points),
            f'<text x="{LEFT + 10}" y="{BOTTOM - 110 + 20 * index}" fill="{colour}">{maker}</text>',
        ]
    (DOCS / "quality.svg").write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")


if __name__ == "__main__":
    main()
