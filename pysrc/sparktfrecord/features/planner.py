"""Deciding from the options, before any row is read, what each chosen column becomes."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.arguments import names, require_known
from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.features.levels import Levels, note_levels
from sparktfrecord.features.options import (
    ALL,
    AS_STORED,
    COLUMN_OPTIONS,
    FEATURE_OPTIONS,
    ONE_HOT,
    START,
    VOCABULARY_OPTIONS,
    PlanOptions,
    checked_pad,
)
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.steps import Settings, with_steps
from sparktfrecord.features.tensors import Output, Stack, Tensor, tensor_type
from sparktfrecord.features.values import as_column_values, as_tensor_values
from sparktfrecord.schema.layout import Column, Kind
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.schema.types import VECTOR
from sparktfrecord.sources.source import Source
from sparktfrecord.sources.tensor_forms import tensor_form

# The names of the matrices that `stack` makes of all features and of all labels.
_FEATURES, _LABELS = "features", "labels"


class Preparable(Protocol):
    """A source, or a table that becomes one once its columns are chosen."""

    @property
    def schema(self) -> pa.Schema: ...

    # Those that the reader has added, which are features only by name.
    added_columns: tuple[str, ...]

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source: ...


def draft_plan(data: Preparable, options: PlanOptions, extra: Sequence[str]) -> tuple[Plan, Source]:
    """Return a plan that has yet to learn from the rows, and a source with `extra` too."""
    available = data.schema.names
    labels, weights = options.labels, names("weight", options.weight)
    features = names("features", options.features)
    if options.features is None:
        features = tuple(
            name for name in available if name not in (*labels, *weights, *data.added_columns)
        )
    for argument, chosen in (("features", features), ("label", labels), ("weight", weights)):
        require_known(argument, chosen, available)
    features = tuple(name for name in features if name not in labels)
    if not features:
        raise ArgumentError("`features` must choose at least one column that is not a label.")
    columns = list(dict.fromkeys([*features, *labels, *weights, *extra]))
    source = data.prepared(
        columns, {one: shape for one in columns if (shape := options.shape_of(one))}
    )
    groups = _groups(options, features, labels)
    shaper = _Shaper(source, options, {name for group in groups.values() for name in group})
    plain = [shaper.tensors(chosen) for chosen in (features, labels, weights)]
    _check_names(options, *plain)
    feature_tensors, label_tensors, weight_tensors = (
        [with_steps(one, options, shaper.is_stacked(one), is_feature=not at) for one in tensors]
        for at, tensors in enumerate(plain)
    )
    label_tensors = [_as_label(tensor, source, options) for tensor in label_tensors]
    plan = Plan(
        _stacked(feature_tensors, groups),
        _stacked(label_tensors, groups),
        tuple(weight_tensors),
        is_bare=bool(options.stack) and not isinstance(options.stack, Mapping),
    )
    _check_use(plan, options)
    return plan, source


class _Shaper:
    def __init__(self, source: Source, options: PlanOptions, stacked: set[str]) -> None:
        self._source, self._options, self._stacked = source, options, stacked
        self._declared = {column.name: column for column in source.description.layout.columns}
        # The plan keeps each column's own type, and whether this source reads it exactly.
        self._columns = {
            column.name: Column(
                column.name,
                source.schema.field(column.name).type,
                column.exact,
                column.sparse,
                column.as_bits,
            )
            for column in source.for_tensors().description.layout.columns
        }

    def is_stacked(self, tensor: Tensor) -> bool:
        return bool(self._stacked & {tensor.name, tensor.column.name})

    def tensors(self, chosen: Sequence[str]) -> list[Tensor]:
        return [one for name in chosen for one in self._of_column(self._columns[name])]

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
        if form == "dense" or (
            form is None and (column.name in self._stacked or not column.sparse)
        ):
            return [self._tensor(column.name, replace(column, sparse=False), 0, [size])]
        column = replace(column, sparse=True)
        data_type, width = tensor_type(column.features[1]), sizes[1] if sizes else 0
        return [Tensor(column.name, column, 1, data_type, (None,), sparse_size=width)]

    def _tensor(
        self, name: str, column: Column, position: int, lengths: list[int | None]
    ) -> Tensor:
        feature = column.features[position]
        declared, decode = self._declared[column.name], (self._options.decode or {}).get(name)
        declared = replace(declared, sparse=column.sparse)
        decoding, shape = tensor_form(
            self._source, declared, position, decode, self._options.shape_of(name)
        )
        sizes = [*lengths, *[None] * feature.depth][: feature.depth]
        last_ragged = max((level for level, size in enumerate(sizes) if not size), default=-1)
        natural = tuple(None if level <= last_ragged else size for level, size in enumerate(sizes))
        tensor = Tensor(
            name,
            column,
            position,
            tensor_type(feature),
            shape or natural,
            is_reshaped=bool(shape),
            is_whole=feature.kind == Kind.INT64,
        )
        if decoding:
            tensor = replace(
                tensor, decoding=decoding, type=decoding.type, shape=shape or (), is_reshaped=True
            )
        settings = Settings(self._options, tensor)
        pad = checked_pad(settings.value("pad"))
        # A length given for all is for the variable arrays; one given by name is meant.
        if isinstance(pad, int) and tensor.shape and settings.is_named("pad"):
            tensor = replace(tensor, shape=(None, *tensor.shape[1:]))
        return replace(tensor, pad=pad) if tensor.ragged_rank else tensor


def _as_label(tensor: Tensor, source: Source, options: PlanOptions) -> Tensor:
    is_text = tensor.type == pa.binary()
    is_numbered = pa.types.is_integer(tensor.feature.type) and options.levels is None
    class_names = source.description.profile(tensor.name).levels if is_numbered else []
    is_encoded = options.label_encoding or is_text or class_names or options.levels is not None
    if options.label_encoding == AS_STORED or not is_encoded:
        return tensor
    if options.levels is None and tensor.name != tensor.column.name:
        raise SchemaError(
            f'The label "{tensor.name}" lies inside a struct or map. List its values in `levels`, '
            "or make it a column of its own."
        )
    if tensor.decoding and options.levels is None:
        raise ArgumentError(
            f'The label "{tensor.name}" is decoded, so `label_encoding` needs `levels`.'
        )
    given = (
        options.levels
        if options.levels is not None
        else range(len(class_names)) or _found_levels(tensor, source)
    )
    if pa.types.is_date(tensor.feature.type) and not isinstance(given, Mapping):
        given = [datetime.date.fromisoformat(one) if isinstance(one, str) else one for one in given]
    levels = Levels(tensor.name, given, tensor.type, class_names)
    pad_value = Settings(options, tensor).value("pad_value")
    is_one_hot = options.label_encoding == ONE_HOT
    # Padding with 0 would pass for the first level.
    pad_value = int(pad_value) if isinstance(pad_value, int | float) else -1
    return replace(tensor, levels=levels, is_one_hot=is_one_hot, pad_value=pad_value)


def _found_levels(tensor: Tensor, source: Source) -> list[Any]:
    found = source.distinct(tensor.name)
    if pa.types.is_floating(found.type):  # NaN is a missing value, and no class.
        found = found.filter(pc.invert(pc.is_nan(found)))
    if tensor.fill is not None and tensor.fill not in as_tensor_values(found, tensor.type):
        found = pa.concat_arrays([found, as_column_values(pa.array([tensor.fill]), found.type)])
    note_levels(tensor.name, levels := found.to_pylist())
    return cast(list[Any], levels)


def _groups(
    options: PlanOptions, features: tuple[str, ...], labels: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    """Return the columns that each matrix stacks."""
    if isinstance(options.stack, Mapping):
        return {str(name): names("stack", group) for name, group in options.stack.items()}
    if options.stack == ALL and labels:
        return {_FEATURES: features, _LABELS: labels}
    return {_FEATURES: features} if options.stack else {}


def _stacked(tensors: list[Tensor], groups: Mapping[str, tuple[str, ...]]) -> tuple[Output, ...]:
    by_name: dict[str, list[Tensor]] = {}
    for tensor in tensors:
        for name in {tensor.name, tensor.column.name}:
            by_name.setdefault(name, []).append(tensor)
    stacks = []
    for name, group in groups.items():
        if not group or 0 < sum(member in by_name for member in group) < len(group):
            raise ArgumentError(
                f'The group "{name}" in `stack` must have features, or else labels, and not both.'
            )
        if group[0] in by_name:
            stacks.append(Stack(name, tuple(one for member in group for one in by_name[member])))
    taken = {member.name for stack in stacks for member in stack.members}
    alone = [tensor for tensor in tensors if tensor.name not in taken]
    for stack in stacks:
        if any(tensor.name == stack.name for tensor in alone):
            raise ArgumentError(
                f'The group "{stack.name}" in `stack` has a column\'s name. Rename it.'
            )
        _check_stack(stack)
    return (*stacks, *alone)


def _check_stack(stack: Stack) -> None:
    for tensor in stack.members:
        spec = tensor.spec
        if spec.has_bytes:
            reason, remedy = "holds text or bytes", "Use `encode` on it, leave it out of `features`"
        elif tensor.levels:
            reason, remedy = "is a label with levels", "Leave it out of `label`"
        elif spec.sparse_size is not None:
            reason, remedy = "holds sparse vectors", 'Use vectors = "dense"'
        elif spec.ragged_rank and len(stack.members) > 1:
            reason = "holds arrays of varying length"
            remedy = "Give `pad` a length, leave it out of `features`"
        else:
            continue
        raise SchemaError(
            f'Column "{tensor.name}" {reason}, so it cannot be stacked into a matrix. '
            f"{remedy}, or do not stack it."
        )


def _check_names(
    options: PlanOptions, features: list[Tensor], labels: list[Tensor], weights: list[Tensor]
) -> None:
    def known(tensors: list[Tensor]) -> list[str]:
        return list(dict.fromkeys(name for one in tensors for name in (one.name, one.column.name)))

    for argument in COLUMN_OPTIONS + FEATURE_OPTIONS:
        if isinstance(setting := getattr(options, argument), Mapping):
            others = set(known(labels + weights)) - set(known(features))
            if argument in FEATURE_OPTIONS and (wrong := others.intersection(setting)):
                raise ArgumentError(
                    f'`{argument}` is for features, and "{min(wrong)}" is a label or the weight.'
                )
            require_known(argument, setting, known(features + labels + weights))
    require_known("decode", options.decode or (), [one.name for one in features + labels + weights])
    for group in options.stack.values() if isinstance(options.stack, Mapping) else ():
        require_known("stack", names("stack", group), known(features + labels))


def _check_use(plan: Plan, options: PlanOptions) -> None:
    """Refuse a setting for all columns that only refines a step which none takes."""
    tensors = plan.tensors
    if options.truncate == START and not any(isinstance(one.pad, int) for one in tensors):
        raise ArgumentError("`truncate` needs an array of varying length, and a length in `pad`.")
    for argument in VOCABULARY_OPTIONS:
        if getattr(options, argument) and not any(one.vocabulary for one in tensors):
            raise ArgumentError(f"`{argument}` needs `encode` to choose at least one column.")
