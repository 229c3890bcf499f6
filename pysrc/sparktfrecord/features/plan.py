"""The feature plan: how rows become a model's inputs, in training and in scoring alike."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import match_name, quoted
from sparktfrecord.errors import SchemaError
from sparktfrecord.features.tensors import Output, Stack, Tensor
from sparktfrecord.features.values import as_column_values, is_text
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.schema.layout import Column, Kind
from sparktfrecord.schema.types import VECTOR, type_name


@dataclass(frozen=True, repr=False)
class Plan:
    """Plain data, which prints as a table. Batches have theirs as `.plan`."""

    features: tuple[Output, ...]
    labels: tuple[Output, ...] = ()
    weights: tuple[Output, ...] = ()
    # Whether the features are one tensor, and not a dict.
    is_bare: bool = False
    # How many rows `pad = "longest"` makes equally long.
    batch_size: int = 1

    def __repr__(self) -> str:
        from sparktfrecord.features.plan_text import plan_text

        return plan_text(self)

    def save(self, path: PathLike) -> None:
        """Write the plan as JSON. Every `plan` argument takes that file."""
        from sparktfrecord.features.plan_file import dump_plan

        Resolver().one(path, for_writing=True).write_bytes(dump_plan(self))

    @property
    def vocabulary_sizes(self) -> dict[str, int]:
        """How many ids each encoded feature has, with 0: the `input_dim` of its embedding."""
        return {one.name: one.vocabulary.size for one in self.tensors if one.vocabulary}

    @property
    def vocabularies(self) -> dict[str, list[Any]]:
        """The values of each encoded feature, in the order of their ids from 1."""
        return {
            one.name: as_column_values(one.vocabulary.lookup.known, one.feature.type).to_pylist()
            for one in self.tensors
            if one.vocabulary and one.vocabulary.lookup
        }

    @property
    def means(self) -> dict[str, Any]:
        """What is subtracted from each normalized feature."""
        return {one.name: _unlisted(one.scaling.means) for one in self.tensors if one.scaling}

    @property
    def sds(self) -> dict[str, Any]:
        """What each normalized feature is then divided by."""
        return {one.name: _unlisted(one.scaling.deviations) for one in self.tensors if one.scaling}

    @property
    def fills(self) -> dict[str, Any]:
        """What takes the place of each column's missing values, whether given or imputed."""
        return {
            one.name: as_column_values(pa.array([one.fill]), one.feature.type)[0].as_py()
            for one in self.tensors
            if one.fill is not None
        }

    @property
    def stacked_columns(self) -> dict[str, list[str]]:
        """The names of each matrix's columns."""
        return {one.name: one.column_names for one in self.outputs if isinstance(one, Stack)}

    @property
    def levels(self) -> Any:
        """The label's levels, or with several labels a dict of them."""
        labels = members_of(self.labels)
        found = {one.name: one.levels.names or one.levels.given for one in labels if one.levels}
        return found if len(labels) > 1 else next(iter(found.values()), None)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return self.features + self.labels + self.weights

    @property
    def tensors(self) -> list[Tensor]:
        return members_of(self.outputs)

    @property
    def columns(self) -> list[Column]:
        return list({one.column.name: one.column for one in self.tensors}.values())

    def changed(self, change: Callable[[Tensor], Tensor]) -> "Plan":
        """Return the plan with each of its tensors changed."""

        def each(group: tuple[Output, ...]) -> tuple[Output, ...]:
            return tuple(
                replace(one, members=tuple(map(change, one.members)))
                if isinstance(one, Stack)
                else change(one)
                for one in group
            )

        return replace(
            self, features=each(self.features), labels=each(self.labels), weights=each(self.weights)
        )

    def reading(self, columns: Iterable[Column]) -> "Plan":
        """Return the plan for other data, whose columns may have other types of the same kind."""
        by_name = {column.name: column for column in columns}
        return self.changed(lambda tensor: _reading(tensor, by_name))


def members_of(outputs: Iterable[Output]) -> list[Tensor]:
    return [member for output in outputs for member in output.members]


def legal_names(names: Sequence[str], illegal: str = r"[^A-Za-z0-9_.-]") -> list[str]:
    """Respell names so that they stay distinct in any letter case. Those that can, stay."""
    spelled = [re.sub(illegal, "_", name) for name in names]
    taken: set[str] = set()
    for at in sorted(range(len(names)), key=lambda at: spelled[at] != names[at]):
        stem, number = spelled[at], 1
        while spelled[at].lower() in taken:
            spelled[at] = f"{stem}_{(number := number + 1)}"
        taken.add(spelled[at].lower())
    return spelled


def _unlisted(values: tuple[float, ...]) -> Any:
    return values[0] if len(values) == 1 else list(values)


def _reading(tensor: Tensor, columns: dict[str, Column]) -> Tensor:
    own = tensor.column
    if (name := own.name if own.name in columns else match_name(own.name, columns)) is None:
        raise SchemaError(
            f'The plan needs the column "{own.name}" ({type_name(own.type)}), which the data does '
            f"not have. Its columns are {quoted(list(columns))}."
        )
    given = columns[name]
    data_type = own.type if given.type == pa.null() else given.type
    column = replace(
        given,
        type=data_type,
        sparse=own.sparse and data_type == VECTOR,
        as_bits=own.as_bits or given.as_bits,
    )
    path = tensor.feature.name.removeprefix(own.name)
    for position, feature in enumerate(column.features):
        is_same = feature.name == name + path and not feature.is_marker
        if is_same and _is_alike(tensor, feature.type, feature.depth):
            return replace(tensor, column=column, position=position)
    raise SchemaError(
        f'Column "{name}" is {type_name(given.type)}, but the plan was made for '
        f"{type_name(own.type)}. Cast it to that."
    )


def _is_alike(tensor: Tensor, data_type: pa.DataType, depth: int) -> bool:
    own = tensor.feature
    # Days would pass for microseconds.
    are_times = pa.types.is_temporal(own.type) and pa.types.is_temporal(data_type)
    is_time_for_float = pa.types.is_temporal(data_type) and own.kind != Kind.INT64
    return (
        is_text(data_type) == is_text(own.type)
        and (depth > 0 if tensor.is_reshaped and not tensor.decoding else depth == own.depth)
        and not (are_times and own.type.id != data_type.id)
        and not is_time_for_float
    )
