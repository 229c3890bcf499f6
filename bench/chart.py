"""Draws the README's table of ratios. `make docs` runs this."""

import math
import re
from html import escape
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROW = re.compile(r"^\| (.+) \| (.+) \| (([\d.]+)(?: to ([\d.]+))?) \|$", re.MULTILINE)
WIDTH, LABEL_WIDTH, ROW_HEIGHT, DOUBLING = 820, 370, 34, 68
TICKS = (0.5, 1, 2, 4, 8, 16, 32)


def x_of(ratio):
    return LABEL_WIDTH + DOUBLING * math.log2(ratio / TICKS[0])


def text(x, y, content, anchor="start", fill="#222"):
    return (
        f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{fill}">{escape(content)}</text>'
    )


def bar(y, ratio, opacity):
    left, right = sorted([x_of(1), x_of(ratio)])
    size = f'x="{left:.0f}" y="{y}" width="{max(2, right - left):.0f}" height="20"'
    return f'<rect {size} fill="#1f6fb2" opacity="{opacity}"/>'


def chart(rows):
    bottom = ROW_HEIGHT * len(rows) + 8
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 26}" '
        'font-family="sans-serif" font-size="13">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    for tick in TICKS:
        colour = "#222" if tick == 1 else "#ddd"
        yield f'<path d="M{x_of(tick):.0f} 4V{bottom}" stroke="{colour}"/>'
        yield text(x_of(tick), bottom + 17, "the peer" if tick == 1 else f"{tick}x", "middle")
    for index, (job, peer, label, low, high) in enumerate(rows):
        y, ratios = 10 + ROW_HEIGHT * index, [float(low), float(high or low)]
        yield text(LABEL_WIDTH - 8, y + 8, job, "end")
        yield text(LABEL_WIDTH - 8, y + 22, f"against {peer.strip('`')}", "end", "#777")
        yield from (bar(y, ratios[1], 0.4), bar(y, ratios[0], 1))
        yield text(x_of(max(1, *ratios)) + 6, y + 15, f"{label}x")
    yield "</svg>\n"


if __name__ == "__main__":
    rows = ROW.findall((ROOT / "README.md").read_text())
    (ROOT / "man" / "figures" / "speed.svg").write_text("\n".join(chart(rows)))
