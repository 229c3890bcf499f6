"""Shards whose names say how many there are, as in "train-00003-of-00008"."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from sparktfrecord.files.globs import Entries, Match
from sparktfrecord.files.locations import Location

_NUMBERED = re.compile(r"(.*?)(\d+)(-of-(\d{1,9}))((?:\D.*)?)")
_SHORT_FORM = re.compile(r"(.+)@(\d{1,9}|\*)(\..*)?")
_MOST_NAMED = 12


def shards_at(path: Location, entries: Entries) -> list[Match] | None:
    """Expand "name@8" or "name@8.gz". None is for any other name, and for one that exists."""
    if not (short := _SHORT_FORM.fullmatch(path.name)) or path.exists():
        return None
    total = r"\d+" if short[2] == "*" else f"0*{int(short[2])}"
    ending = re.escape(short[3]) if short[3] else r"(\..*)?"
    pattern = re.compile(rf"{re.escape(short[1])}-\d+-of-{total}{ending}")
    found = entries(path.parent).items()
    return [(path.parent / name, entry) for name, entry in found if pattern.fullmatch(name)]


def gaps(files: Iterable[Location]) -> Iterator[tuple[list[Location], int, Location]]:
    """For each set with gaps, yield the first missing files, their count, and one that is there."""
    sets: dict[tuple[Location, str, str, str], dict[int, Location]] = {}
    for file in files:
        if "-of-" in file.name and (match := _NUMBERED.fullmatch(file.name)):
            sets.setdefault((file.parent, match[1], match[3], match[5]), {})[int(match[2])] = file
    for (folder, stem, count, ending), present in sets.items():
        digits = count.removeprefix("-of-")
        # Some tools count from 1.
        first = int(int(digits) in present and 0 not in present)
        expected = range(first, first + int(digits))
        if missing := len(expected) - sum(number in expected for number in present):
            example = next(iter(present.values()))
            width = len(example.name) - len(stem + count + ending)
            numbers = islice((one for one in expected if one not in present), _MOST_NAMED)
            yield (
                [folder / f"{stem}{one:0{width}}{count}{ending}" for one in numbers],
                missing,
                example,
            )
