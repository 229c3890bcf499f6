"""A plan as versioned JSON, and finding the plan in whatever the user gives."""

import base64
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import ArgumentError, PathError
from sparktfrecord.features.levels import Levels
from sparktfrecord.features.options import RAGGED, checked_pad
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.tensors import TYPE_NAMES, Output, Scaling, Stack, Tensor
from sparktfrecord.features.values import as_column_values
from sparktfrecord.features.vocabulary import Lookup, Vocabulary
from sparktfrecord.files.uris import Resolver
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.tensors import Decoding
from sparktfrecord.schema.types import type_from_json, type_to_json

# Where a SavedModel keeps its plan. TensorFlow leaves that folder to other tools.
IN_MODEL = "assets.extra/sparktfrecord-plan.json"

_FORMAT, _VERSION = "sparktfrecord plan", 1
_ROLES = ("features", "labels", "weights")
_TYPES = {name: data_type for data_type, name in TYPE_NAMES.items()}
# Members of a tensor that are saved as they are, unless they have their default.
_PLAIN = ("is_reshaped", "sparse_size", "is_whole", "imputation", "keeps_end", "is_one_hot")


def as_plan(given: Any, resolver: Resolver | None = None) -> Plan:
    """Take batches, a pair of them, a plan, its file, or a model that was exported with one."""
    if isinstance(given, Mapping) and "training" in given:
        given = given["training"]
    if isinstance(given, tuple | list) and given:
        given = given[0]
    if isinstance(plan := getattr(given, "plan", given), Plan):
        return plan
    if not isinstance(given, str | os.PathLike):
        raise ArgumentError(
            f"`plan` must be batches, a plan or its file, not {type(given).__name__}. Of batches "
            "that were mapped or prefetched, give the original."
        )
    file = (resolver or Resolver()).one(given)
    if not file.info().is_file and not (file := file / IN_MODEL).exists():
        raise PathError(
            f"{given} is neither a plan's file nor a model with a plan. Check the path."
        )
    return load_plan(file.read_bytes(), str(file))


def dump_plan(plan: Plan, **beside: Any) -> bytes:
    saved = {"format": _FORMAT, "version": _VERSION, **beside}
    saved |= {"is_bare": plan.is_bare, "batch_size": plan.batch_size}
    saved |= {role: [_dump_output(one) for one in getattr(plan, role)] for role in _ROLES}
    return json.dumps(saved, indent=1, allow_nan=False).encode()


def load_plan(content: bytes, source: str) -> Plan:
    try:
        saved = json.loads(content)
        if saved["format"] != _FORMAT:
            raise ValueError
        if saved["version"] <= _VERSION:
            features, labels, weights = (tuple(map(_output, saved[role])) for role in _ROLES)
            return Plan(features, labels, weights, saved["is_bare"], int(saved["batch_size"]))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, pa.ArrowException):
        raise ArgumentError(
            f"{source} is not a plan, or is damaged. Save it again from the training batches."
        ) from None
    raise ArgumentError(f"The plan in {source} is from a newer sparktfrecord. Upgrade to use it.")


def _dump_output(output: Output) -> dict[str, Any]:
    if isinstance(output, Stack):
        return {"name": output.name, "stack": list(map(_dump_output, output.members))}
    column = output.column
    saved = {
        "name": output.name,
        "column": column.name,
        "column_type": type_to_json(column.type),
        "position": output.position,
        "type": TYPE_NAMES[output.type],
        "shape": output.shape,
    }
    saved |= {
        name: value for name in _PLAIN if (value := getattr(output, name)) not in (None, False)
    }
    if output.sparse_size is not None:
        saved["sparse_size"] = output.sparse_size
    if output.decoding:
        saved["decode"] = vars(output.decoding)
    if column.as_bits:
        saved["bits"] = True
    if output.fill is not None:
        saved["fill"] = _dump_value(output.fill.as_py())
    if output.vocabulary and output.vocabulary.lookup:
        saved["vocabulary"] = _dump_values(output.vocabulary.lookup)
    elif output.vocabulary:
        saved["hash_buckets"] = output.vocabulary.buckets
    if output.levels:
        saved["levels"] = _dump_values(output.levels.lookup)
        if output.levels.names:
            saved["level_names"] = output.levels.names
        if isinstance(output.levels.given, Mapping):
            saved["level_numbers"] = output.levels.numbers.tolist()
    if output.scaling:
        saved |= {"means": output.scaling.means, "sds": output.scaling.deviations}
    if output.is_padded:
        saved |= {"pad": output.pad, "pad_value": _dump_value(output.pad_value)}
    return saved


def _output(saved: dict[str, Any]) -> Output:
    if "stack" in saved:
        return Stack(saved["name"], tuple(map(_tensor, saved["stack"])))
    return _tensor(saved)


def _tensor(saved: dict[str, Any]) -> Tensor:
    data_type, name = _TYPES[saved["type"]], saved["name"]
    column_type = type_from_json(saved["column_type"])
    column = Column(
        saved["column"], column_type, sparse="sparse_size" in saved, as_bits="bits" in saved
    )
    feature = column.features[saved["position"]]
    steps = {name: saved[name] for name in _PLAIN if name in saved}
    if "decode" in saved:
        steps["decoding"] = Decoding(**saved["decode"])
    if "fill" in saved:
        steps["fill"] = _values([saved["fill"]], data_type)[0]
    if "vocabulary" in saved:
        steps["vocabulary"] = Vocabulary(Lookup(_values(saved["vocabulary"], data_type)))
    elif "hash_buckets" in saved:
        steps["vocabulary"] = Vocabulary(buckets=int(saved["hash_buckets"]))
    if "levels" in saved:
        given = as_column_values(_values(saved["levels"], data_type), feature.type).to_pylist()
        if "level_numbers" in saved:
            given = dict(zip(given, saved["level_numbers"], strict=True))
        steps["levels"] = Levels(name, given, data_type, saved.get("level_names", ()))
    if "means" in saved:
        steps["scaling"] = Scaling(*(tuple(map(float, saved[one])) for one in ("means", "sds")))
    has_bytes = data_type == pa.binary() and not steps.keys() & {"vocabulary", "levels"}
    steps["pad"] = checked_pad(saved.get("pad", RAGGED))
    steps["pad_value"] = _value(saved.get("pad_value"), has_bytes)
    return Tensor(name, column, saved["position"], data_type, tuple(saved["shape"]), **steps)


def _dump_values(lookup: Lookup) -> list[Any]:
    return list(map(_dump_value, lookup.known.to_pylist()))


def _dump_value(value: Any) -> Any:
    """JSON has no bytes and no numbers that are not finite."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(value).decode()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _values(saved: Sequence[Any], data_type: pa.DataType) -> pa.Array:
    is_bytes = data_type == pa.binary()
    return pa.array([_value(one, is_bytes) for one in saved], data_type)


def _value(saved: Any, is_bytes: bool) -> Any:
    if isinstance(saved, dict):
        return base64.b64decode(saved["b64"])
    if isinstance(saved, str):
        return saved.encode() if is_bytes else float(saved)
    return saved
