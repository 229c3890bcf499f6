"""Calling the core so that R gets errors and warnings as data."""

import atexit
import importlib
import re
import warnings
from typing import Any

import sparktfrecord
from sparktfrecord.errors import TFRecordError, TFRecordWarning


def call(target: Any, positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Call a public function by name, one of this folder as "module:name", or a callable."""
    outcome: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TFRecordWarning)
        try:
            outcome["value"] = _function(target)(*positional, **named)
        except TFRecordError as error:
            outcome["error"] = {"message": str(error), "kinds": _kinds(type(error))}
            outcome["error"]["spark_trace"] = getattr(error, "spark_trace", None)
    outcome["warnings"] = [str(one.message) for one in caught if one.category is TFRecordWarning]
    return outcome


def at_exit() -> None:
    """reticulate never ends Python, which would leave caches behind and crash Arrow's S3 client."""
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
