"""Calling the core so that R gets errors and warnings as data."""

import atexit
import contextlib
import importlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

import sparktfrecord
from sparktfrecord.errors import TFRecordError, TFRecordWarning

# What messages spell as Python does, and how R does.
_RESPELLINGS: dict[str, Any] = {
    r"`(\w+)=(True|False|None)`": r"`\1 = \2`",
    r"(`|`\w+ = )True`": r"\1TRUE`",
    r"(`|`\w+ = )False`": r"\1FALSE`",
    r"(`|`\w+ = )None`": r"\1NULL`",
    r"(?<=the shape )\(((?:\d+|None)(?:, (?:\d+|None))*),?\)": lambda found: (
        f"c({found[1].replace('None', 'NA')})"
    ),
    r"\bkeras\.Input\(\)": "keras_input()",
    r"\bmodel\.export\(\)": "export_savedmodel()",
    r"\bkeras\.ops\b": "the op_*() functions",
    r'It comes with the "\w+" extra of sparktfrecord\.': (
        "Install it in the Python that reticulate uses. tfrecord_sitrep() shows which that is."
    ),
}


def call(target: Any, positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Call a public function by name, one of this folder as "module:name", or a callable."""
    outcome: dict[str, Any] = {}
    with _own_warnings() as caught:
        try:
            outcome["value"] = _function(target)(*positional, **named)
        except TFRecordError as error:
            outcome["error"] = {"message": in_r(str(error)), "kinds": _kinds(type(error))}
            outcome["error"]["spark_trace"] = getattr(error, "spark_trace", None)
    outcome["warnings"] = [
        in_r(str(one.message)) for one in caught if one.category is TFRecordWarning
    ]
    return outcome


@contextlib.contextmanager
def _own_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collect warnings. Filters that the call adds stay afterwards, as they would in Python."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TFRecordWarning)
        before = list(warnings.filters)
        yield caught
        added: list[Any] = [one for one in warnings.filters if one not in before]
    for action, message, category, module, line in reversed(added):
        patterns = [getattr(one, "pattern", one) or "" for one in (message, module)]
        warnings.filterwarnings(action, patterns[0], category, patterns[1], line)


def in_r(message: str) -> str:
    for pattern, replacement in _RESPELLINGS.items():
        message = re.sub(pattern, replacement, message)
    return message


def at_exit() -> None:
    """reticulate never ends Python, which would leave caches behind."""
    atexit._run_exitfuncs()


def _function(target: Any) -> Any:
    if callable(target):
        return target
    module, _, name = target.rpartition(":")
    owner = importlib.import_module(f"sparktfrecord.r.{module}") if module else sparktfrecord
    return getattr(owner, name)


def _kinds(error_type: type) -> list[str]:
    """Turn PathExistsError into "path_exists" and "path"."""
    own = [one for one in error_type.__mro__ if issubclass(one, TFRecordError)][:-1]
    names = [one.__name__.removesuffix("Error") for one in own]
    return [re.sub("(?<=.)([A-Z])", r"_\1", name).lower() for name in names]
