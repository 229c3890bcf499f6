"""From data and options to batches: the plan, the split, and a loader for each side."""

import math
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import import_extra, match_name, names, quoted, require_known
from sparktfrecord.codec.batches import filled
from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.history import remember
from sparktfrecord.features.learning import learn, learners
from sparktfrecord.features.plan import Plan, members_of
from sparktfrecord.features.plan_file import as_plan
from sparktfrecord.features.planner import draft_plan
from sparktfrecord.features.tensors import missing_value
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.sources.conditions import Condition
from sparktfrecord.sources.source import Source
from sparktfrecord.training.array_batches import ArrayBatches
from sparktfrecord.training.cache import cached
from sparktfrecord.training.indexed import reader_for
from sparktfrecord.training.keras_inputs import match_inputs_by_key
from sparktfrecord.training.loader import Loader, Side
from sparktfrecord.training.options import TENSORFLOW, Options
from sparktfrecord.training.order import Selection
from sparktfrecord.training.sampling import balanced, mixed_paths
from sparktfrecord.training.sides import (
    ConditionSplit,
    HashSplit,
    Splitter,
    for_each_row,
    sides,
    sorted_names,
)
from sparktfrecord.training.streamed import in_order

_LEARNING_ROWS, _LEARNING_BYTES = 1 << 17, 16 << 20


class Data(Protocol):
    """Files, or a Spark table, which becomes a source once its columns are chosen."""

    @property
    def schema(self) -> pa.Schema: ...

    # The paths as the user gave them, if there are any.
    paths: Any
    filesystem: Any
    added_columns: tuple[str, ...]
    row_filter: Any
    # Together with the paths, this tells one cache from another.
    choice: str

    def condition(self, given: Any) -> Condition: ...

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source: ...

    def whole(self, prepared: Source) -> Source:
        """Return the same rows with every column that can be had."""


@dataclass
class Files:
    source: Source
    paths: Any
    added_columns: tuple[str, ...] = ()
    row_filter: Any = None
    choice: str = ""
    filesystem: Any = None

    @property
    def schema(self) -> pa.Schema:
        return self.source.schema

    def condition(self, given: Any) -> Condition:
        return Condition("validation", given, self.schema)

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source:
        return self.source.prepared(columns, shaped)

    def whole(self, prepared: Source) -> Source:
        own = {column.name: column for column in prepared.description.layout.columns}
        widened = replace(prepared, description=self.source.description)
        return widened.retyped(lambda column: own.get(column.name, column))


def batches(data: Data, options: Options) -> Any:
    if options.output == TENSORFLOW:
        import_extra("tensorflow", "tensorflow")
    split_by = names("split_by", options.split_by)
    require_known("split_by", split_by, data.schema.names)
    condition = None if options.validation is None else data.condition(options.validation)
    extra = [*split_by, *(condition.columns if condition else ())]
    if options.plan is None:
        plan, stored = draft_plan(data, options, extra)
    else:
        plan, stored = _reused(as_plan(options.plan), data, options, extra)
    # A `DataLoader` may pickle the batches for its workers.
    stored = replace(stored, is_pickled_whole=True)
    whole, layout = data.whole(stored), stored.description.layout
    columns = [column.name for column in plan.reading(layout.columns).columns]
    _check(plan.reading(layout.columns), stored, options)

    splitter: Splitter | None = ConditionSplit(options.validation, condition) if condition else None
    if options.validation_split:
        hashed = sorted_names(split_by or columns)
        splitter = HashSplit(hashed, options.validation_split, options.seed or 0, bool(split_by))
    local = stored.select(columns)
    if options.cache_dir is not None:
        local = replace(
            cached(local, (data.paths, data.choice), options.cache_dir), is_pickled_whole=True
        )
    source, all_rows = local.for_tensors(), Selection(stored.rows, stored.rows)
    # A copy has other types than a condition expects, and samples in place of their files' names.
    to_split = local if options.validation_split and not (extra or stored.shapes) else stored
    splitter, training, held_out = sides(splitter, to_split) if splitter else (None, all_rows, None)
    if options.plan is None:
        with whole.naming_records():
            plan = replace(_taught(plan, source, training, options), batch_size=options.batch_size)
    remember(plan)
    match_inputs_by_key()

    sampling = None
    if options.balance:
        sampling = balanced(options.balance, plan, source, training)
    elif options.mix is not None:
        sampling = mixed_paths(options.mix, data.paths, data.filesystem, stored, training)
    shuffles = bool(options.labels or sampling) if options.shuffle is None else options.shuffle
    lengths = _lengths(source, options.bucket_by) if options.bucket_by else None
    is_reordered = shuffles or sampling or lengths is not None
    reader = reader_for(source, options.shuffle_bytes) if is_reordered else None
    side = Side(whole, training, splitter, row_filter=data.row_filter)
    loader = Loader(plan, options, side, source, shuffles, reader, sampling, lengths)
    first = _as_output(loader, data, options.initial_epoch, options.initial_step)
    if held_out is None:
        return first
    side, reader = (
        replace(side, selection=held_out, is_held_out=True),
        None if lengths is None else reader,
    )
    return first, _as_output(
        Loader(plan, options, side, source, False, reader, None, lengths), data, 0, 0
    )


def _as_output(loader: Loader, data: Data, epoch: int, step: int) -> Any:
    options = loader.options
    if options.output == TENSORFLOW:
        from sparktfrecord.training.tensorflow_batches import tensorflow_batches

        made = tensorflow_batches(loader, data, epoch, step)
    else:
        made = ArrayBatches(loader, data, epoch, step)
    if step and step >= len(made):
        raise ArgumentError(
            f"`initial_step` counts from 0 in each epoch, so it must be below {len(made):,}. To "
            "start after an epoch's last step, raise `initial_epoch`."
        )
    return made


def _reused(plan: Plan, data: Data, options: Options, extra: list[str]) -> tuple[Plan, Source]:
    """Data to predict on has no labels, and test data may have no weights."""
    labels = [one.column.name for one in members_of(plan.labels)]
    if options.labels and set(options.labels) != set(labels):
        own_label = f"the label {quoted(labels)}" if labels else "no label"
        raise ArgumentError(f"`plan` was made with {own_label}. Leave `label` out.")
    available = data.schema.names
    if not options.labels and not any(match_name(name, available) for name in labels):
        plan = replace(plan, labels=(), weights=())
    if not any(match_name(one.column.name, available) for one in members_of(plan.weights)):
        plan = replace(plan, weights=())
    own = plan.reading(Column(field.name, field.type) for field in data.schema)
    shapes = {one.name: one.shape for one in own.tensors if one.shape}
    columns = dict.fromkeys([*(column.name for column in own.columns), *extra])
    return plan, data.prepared(list(columns), shapes)


def _check(plan: Plan, source: Source, options: Options) -> None:
    for tensor in plan.tensors:
        if not tensor.takes_missing and source.with_gaps & {tensor.name, tensor.feature.name}:
            raise missing_value(tensor.name)
    arrays = [one.name for one in plan.tensors if one.feature.depth and one.name == one.column.name]
    if options.bucket_by is not None and options.bucket_by not in arrays:
        remedy = f"Name one of {quoted(arrays)}." if arrays else "There is none, so leave it out."
        raise ArgumentError(f"`bucket_by` must name one of the chosen arrays. {remedy}")


def _lengths(source: Source, column: str) -> np.ndarray:
    return for_each_row(source.select([column]), lambda one: source.lengths(one, column), np.uint32)


def _taught(plan: Plan, source: Source, rows: Selection, options: Options) -> Plan:
    """Learn from all the training rows, and not from one worker's share of them."""
    if not learners(plan):
        return plan
    read_as = plan.reading(source.description.layout.columns)
    source = source.select(list(dict.fromkeys(one.column.name for one in learners(read_as))))
    decoded = sum(4 * math.prod(one.inner_shape) for one in learners(plan) if one.decoding)
    most = max(1, min(_LEARNING_ROWS, int(_LEARNING_BYTES / max(1, source.row_bytes, decoded))))

    def blocks() -> Generator[pa.Table, None, None]:
        with closing(in_order(source, rows.rows())) as all_batches:
            for group in filled(all_batches, _LEARNING_BYTES // 2):
                table = pa.Table.from_batches(group)
                yield from (
                    source.completed(table[at : at + most]) for at in range(0, len(table), most)
                )

    return learn(plan, read_as, options, blocks())
