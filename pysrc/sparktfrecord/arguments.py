"""Checks of the arguments that several public functions share."""

import importlib
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from types import ModuleType
from typing import Any

from sparktfrecord.errors import ArgumentError, SetupError


def choice(
    name: str, value: Any, choices: Sequence[str], aliases: Mapping[str, str] | None = None
) -> str:
    """Return the member of `choices` that `value` names, in any letter case."""
    known = {option.lower(): option for option in choices} | dict(aliases or {})
    if isinstance(value, str) and value.lower() in known:
        return known[value.lower()]
    raise ArgumentError(f"`{name}` must be one of {quoted(choices)}, not {as_given(value)}.")


def count(name: str, value: Any, minimum: int = 1) -> int:
    """Return a whole number. R sends its numbers as floats."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_whole or isinstance(value, bool) or value < minimum:
        raise ArgumentError(
            f"`{name}` must be a whole number, {minimum} or more, not {as_given(value)}."
        )
    return int(value)


def names(name: str, value: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return column names given as one string or as several."""
    if value is None:
        return ()
    listed = (
        tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    )
    if not all(isinstance(item, str) for item in listed) or len(set(listed)) < len(listed):
        raise ArgumentError(f"`{name}` must be distinct column names, not {as_given(value)}.")
    return listed


def comma_separated(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def one_or_several(text: str | None) -> str | list[str] | None:
    return comma_separated(text) if text and "," in text else text


def require_known(name: str, wanted: Iterable[str], available: Sequence[str]) -> None:
    known = set(available)
    if unknown := [column for column in wanted if column not in known]:
        raise ArgumentError(
            f"`{name}` names {quoted(unknown)}, which the data does not have. "
            f"Its columns are {quoted(available)}."
        )


def match_name(wanted: str, available: Iterable[str]) -> str | None:
    """Find a name, or the one that differs only as Spark and TensorFlow respell names."""

    def plain(name: str) -> str:
        return re.sub(r"\W", "_", name.lower())

    if wanted in (available := list(available)):
        return wanted
    alike = [name for name in available if plain(name) == plain(wanted)]
    return alike[0] if len(alike) == 1 else None


def as_given(value: Any) -> str:
    """Show a value in a message so that it reads the same to users of Python and of R."""
    if isinstance(value, str):
        return f'"{value}"'
    if value is None or isinstance(value, bool):
        # R respells these where they stand in backticks.
        return f"`{value}`"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, list | tuple) and value:
        return f"a list of {', '.join(map(as_given, value))}"
    return repr(value)


def quoted(items: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(f'"{item}"' for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"This needs the Python module {error.name}, which is not installed. "
            f'It comes with the "{extra}" extra of sparktfrecord.'
        ) from error
