"""Figures and tables as text for a console."""

import unicodedata
from collections.abc import Sequence


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = (
        [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    )
    return ["  ".join(row).rstrip() for row in padded]


def _width(text: str) -> int:
    """On a console, East Asian characters take two places and combining marks none."""
    if text.isascii():
        return len(text)
    spacing = [one for one in text if unicodedata.category(one) not in ("Mn", "Me", "Cf")]
    return sum(1 + (unicodedata.east_asian_width(one) in "WF") for one in spacing)


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def percent(share: float) -> str:
    """Only none and all are shown as 0% and 100%."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
