"""Deciding, before any row is read, the tensor that each chosen column becomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.arguments import names, quoted, require_known
from sparktfrecord.errors import ArgumentError, DataLossError, SchemaError
from sparktfrecord.features.levels import Levels, note_levels
from sparktfrecord.features.options import AS_STORED, ONE_HOT, RAGGED, PlanOptions, for_feature
from sparktfrecord.schema.layout import Column, Feature, Kind
from sparktfrecord.schema.types import VECTOR, is_wide_number
from sparktfrecord.sources.source import Shape, Source


@dataclass(frozen=True)
class Tensor:
    name: str
    column: Column
    # Which of the column's features it is. A sparse vector's values follow its indices.
    position: int
    # int64, float32, float64 or binary.
    type: pa.DataType
    # Of one row. Only leading sizes can be None.
    shape: Shape
    # Whether `shape` comes from the user, and is laid over the row's values end to end.
    is_reshaped: bool = False
    fill: pa.Scalar | None = None
    pad: str | int = RAGGED
    pad_value: Any = None
    levels: Levels | None = None
    is_one_hot: bool = False
    sparse_size: int | None = None

    @property
    def feature(self) -> Feature:
        return self.column.features[self.position]

    @property
    def has_bytes(self) -> bool:
        return bool(self.type == pa.binary()) and self.levels is None

    @property
    def ragged_rank(self) -> int:
        return self.shape.count(None)

    @property
    def inner_shape(self) -> list[int]:
        return [size for size in self.shape if size is not None]


class Preparable(Protocol):
    """A source, or a table that becomes one once its columns are chosen."""

    @property
    def schema(self) -> pa.Schema: ...

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source: ...


@dataclass(frozen=True)
class Plan:
    source: Source
    features: list[Tensor]
    labels: list[Tensor]
    weights: list[Tensor]
    stacks: bool

    @property
    def tensors(self) -> list[Tensor]:
        return self.features + self.labels + self.weights


def missing_value(name: str) -> DataLossError:
    return DataLossError(
        f'Column "{name}" has a missing value. Give `fill` a value of its type to take '
        "that place (for a label or a weight, by name), or filter those rows out."
    )


def make_plan(data: Preparable, options: PlanOptions) -> Plan:
    available = data.schema.names
    labels, weights = options.labels, names("weight", options.weight)
    features = names("features", options.features)
    if options.features is None:
        features = tuple(name for name in available if name not in labels + weights)
    for argument, chosen in (("features", features), ("label", labels), ("weight", weights)):
        require_known(argument, chosen, available)
    features = tuple(name for name in features if name not in labels)
    if not features:
        raise ArgumentError("`features` must choose at least one column that is not a label.")
    columns = list(dict.fromkeys(features + labels + weights))
    shaped = {name: shape for name in columns if (shape := options.shape_of(name))}
    stored = data.prepared(columns, shaped)
    planner = _Planner(source := stored.for_tensors(), options)
    # A value given for all would invent labels and weights.
    named_fill = options.fill if isinstance(options.fill, Mapping) else None
    plan = Plan(
        source,
        planner.tensors(features, options.fill),
        [_as_label(tensor, stored, options) for tensor in planner.tensors(labels, named_fill)],
        planner.tensors(weights, named_fill),
        options.stack,
    )
    _check(plan, options)
    return plan


class _Planner:
    def __init__(self, source: Source, options: PlanOptions) -> None:
        self._source, self._options = source, options
        self._columns = {column.name: column for column in source.description.layout.columns}

    def tensors(self, chosen: Sequence[str], fill: Any) -> list[Tensor]:
        columns = [self._columns[name] for name in chosen]
        return [self._filled(one, fill) for column in columns for one in self._of_column(column)]

    def _filled(self, tensor: Tensor, setting: Any) -> Tensor:
        fill = _scalar_for("fill", setting, tensor.name, tensor.type)
        if fill is None and self._source.with_gaps & {tensor.name, tensor.feature.name}:
            raise missing_value(tensor.name)
        return tensor if fill is None else replace(tensor, fill=fill)

    def _of_column(self, column: Column) -> list[Tensor]:
        profile = self._source.description.profile
        if column.type != VECTOR:
            return [
                self._tensor(feature.name, column, position, profile(feature.name).shape)
                for position, feature in enumerate(column.features)
                if not feature.is_marker
            ]
        sizes = profile(f"{column.name}/values").vector_size
        if sizes is None and (lengths := profile(column.name).extents):
            sizes = lengths[0]
        size = sizes[0] if sizes and sizes[0] == sizes[1] else None
        form = self._options.vectors
        if form == "dense" or (form is None and (self._options.stack or not column.sparse)):
            return [self._tensor(column.name, replace(column, sparse=False), 0, [size])]
        tensor = self._tensor(column.name, replace(column, sparse=True), 1, [None])
        return [replace(tensor, sparse_size=sizes[1] if sizes else 0, pad=RAGGED)]

    def _tensor(
        self, name: str, column: Column, position: int, lengths: list[int | None]
    ) -> Tensor:
        options, feature = self._options, column.features[position]
        data_type = tensor_type(feature)
        shape = options.shape_of(name) or self._source.shapes.get(name)
        if shape and not feature.depth:
            raise ArgumentError(f'`shapes` names "{name}", which holds single values, not arrays.')
        sizes = [*lengths, *[None] * feature.depth][: feature.depth]
        last_ragged = max((level for level, size in enumerate(sizes) if not size), default=-1)
        natural = tuple(None if level <= last_ragged else size for level, size in enumerate(sizes))
        pad = options.pad_of(name)
        tensor = Tensor(name, column, position, data_type, shape or natural, bool(shape), pad=pad)
        if isinstance(pad, int) and tensor.shape[:1] not in ((), (None,)):
            # A length given for all is for the variable arrays; one given by name is meant.
            is_meant = isinstance(options.pad, Mapping)
            tensor = replace(tensor, shape=(None, *tensor.shape[1:])) if is_meant else tensor
        pad_value = _scalar_for("pad_value", options.pad_value, name, data_type)
        return replace(tensor, pad_value=None if pad_value is None else pad_value.as_py())


def tensor_type(feature: Feature) -> pa.DataType:
    if feature.kind == Kind.BYTES:
        return pa.float64() if is_wide_number(feature.type) else pa.binary()
    return pa.float32() if feature.kind == Kind.FLOAT else pa.int64()


def _scalar_for(argument: str, setting: Any, name: str, data_type: pa.DataType) -> pa.Scalar | None:
    """A value given for all features applies to those whose type it fits."""
    if (value := for_feature(setting, name)) is None:
        return None
    try:
        if isinstance(value, str | bytes) == (data_type == pa.binary()):
            return pa.scalar(value).cast(data_type, safe=data_type == pa.int64())
    except pa.ArrowException:
        pass
    if isinstance(setting, Mapping):
        raise ArgumentError(
            f'`{argument}` gives {value!r} for "{name}", whose type is {data_type}.'
        )
    return None


def _as_label(tensor: Tensor, source: Source, options: PlanOptions) -> Tensor:
    is_text = tensor.type == pa.binary()
    is_encoded = options.label_encoding or is_text or options.levels is not None
    if options.label_encoding == AS_STORED or not is_encoded:
        return tensor
    if options.levels is None and tensor.name != tensor.column.name:
        raise SchemaError(f'The label "{tensor.name}" lies inside a struct or map. Select it out.')
    given = _found_levels(tensor, source) if options.levels is None else options.levels
    levels = Levels(tensor.name, given, tensor.type)
    pad_value = for_feature(options.pad_value, tensor.name)
    is_one_hot = options.label_encoding == ONE_HOT
    # Padding with 0 would pass for the first level.
    pad_value = int(pad_value) if isinstance(pad_value, int | float) else -1
    return replace(tensor, levels=levels, is_one_hot=is_one_hot, pad_value=pad_value)


def _found_levels(tensor: Tensor, source: Source) -> list[Any]:
    found = source.distinct(tensor.name)
    if pa.types.is_floating(found.type):  # NaN is a missing value, and no class.
        found = found.filter(pc.invert(pc.is_nan(found)))
    if tensor.fill is not None and tensor.fill not in found.cast(tensor.type):
        found = pa.concat_arrays([found, pa.array([tensor.fill]).cast(found.type)])
    note_levels(tensor.name, levels := found.to_pylist())
    return cast(list[Any], levels)


def _check(plan: Plan, options: PlanOptions) -> None:
    tensors = plan.tensors
    known = list(dict.fromkeys(tensor.name for tensor in tensors))
    for argument in ("fill", "shapes", "pad", "pad_value"):
        if isinstance(setting := getattr(options, argument), Mapping):
            require_known(argument, setting, known)
    arrays = [one.name for one in tensors if one.feature.depth and one.name == one.column.name]
    if options.bucket_by is not None and options.bucket_by not in arrays:
        raise ArgumentError(f"`bucket_by` must name one of the chosen arrays: {quoted(arrays)}.")
    if not plan.stacks:
        return
    for tensor in plan.features:
        is_variable = tensor.ragged_rank and len(plan.features) > 1
        if tensor.type == pa.binary() or is_variable or tensor.sparse_size is not None:
            raise SchemaError(
                f'Column "{tensor.name}" is not a fixed number of numbers, so it cannot be stacked '
                "into a matrix. Leave it out of `features`, or do not stack."
            )
