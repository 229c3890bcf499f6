"""`balance` and `mix`: the groups that an epoch draws from, and the weight of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.arrays import Columns
from sparktfrecord.features.levels import Levels
from sparktfrecord.features.plan import Plan, members_of
from sparktfrecord.features.values import as_column_values, as_tensor_values
from sparktfrecord.files.uris import Resolver
from sparktfrecord.sources.source import Source
from sparktfrecord.tfrecord.gathering import files_changed
from sparktfrecord.tfrecord.listing import EVERYTHING, list_shards
from sparktfrecord.training.order import Sampling, Selection
from sparktfrecord.training.sides import for_each_row


def balanced(balance: Any, plan: Plan, source: Source, training: Selection) -> Sampling:
    """`balance` is True, a weight for each class in the order of the levels, or a dict of them."""
    labels = members_of(plan.labels)
    if len(labels) != 1 or labels[0].shape:
        raise ArgumentError("`balance` needs exactly one `label`, with one class for each row.")
    (label,) = labels
    values = label.levels.lookup.known if label.levels else source.distinct(label.column.name)
    values = as_column_values(values, label.feature.type)
    if (
        label.levels is None
        and label.fill is not None
        and label.fill not in values.cast(label.type)
    ):
        values = pa.concat_arrays([values.cast(label.type), pa.array([label.fill])])
    classes = Levels(label.name, values.to_pylist(), label.type)
    # Levels that share a number are one class.
    numbers = label.levels.numbers if label.levels else classes.numbers
    (read,) = members_of(Plan((), (label,)).reading(source.description.layout.columns).labels)
    indexed = replace(read, levels=label.levels or classes, is_one_hot=False)
    count = int(numbers.max(initial=-1)) + 1
    groups = for_each_row(
        source.select([indexed.column.name]),
        lambda batch: Columns(pa.Table.from_batches([batch])).values(indexed).flat,
        np.min_scalar_type(count),
    )
    if balance is True:
        return _sampling("balance", groups, [1.0] * count, training)
    if isinstance(balance, Mapping):
        named = {name: at for at, name in enumerate(label.levels.names if label.levels else ())}
        given = pa.array([named.get(key, key) for key in balance])
        try:
            # R names its weights with text, whatever the label's type.
            is_parsed = pa.types.is_string(given.type) and label.type != pa.binary()
            given = as_tensor_values(
                given.cast(label.feature.type) if is_parsed else given, label.type
            )
            places = classes.lookup.positions(given)
        except pa.ArrowException:
            places = np.array([-1])
        if places.min(initial=0) < 0 or len(set(numbers[places])) < len(set(numbers)):
            raise ArgumentError(
                f'`balance` must give a weight to each class of "{label.name}", and to no other. '
                f"Those are {quoted([str(one) for one in values.to_pylist()])}."
            )
        weights = dict(zip(numbers[places].tolist(), balance.values(), strict=True))
        balance = [weights.get(number, 0) for number in range(count)]
    return _sampling("balance", groups, _weights("balance", balance, count, "class"), training)


def mixed_paths(
    mix: Any, paths: Any, filesystem: Any, source: Source, training: Selection
) -> Sampling:
    """`mix` has a weight for each of `paths`, in their order or by path."""
    if not isinstance(paths, list | tuple) or len(paths) < 2:
        raise ArgumentError("`mix` needs a list of several paths to draw from.")
    if isinstance(mix, Mapping):
        by_path = {str(path): weight for path, weight in mix.items()}
        mix = [by_path.get(str(path)) for path in paths] if len(by_path) == len(paths) else []
    weights, owners = _weights("mix", mix, len(paths), "path"), dict[str, int]()
    for number, path in enumerate(paths):
        for shard in list_shards(
            Resolver().on(filesystem).all(path),
            wanted=replace(EVERYTHING, file_format=None, allows_gaps=True),
        ):
            if owners.setdefault(shard.location.uri, number) != number:
                raise ArgumentError(
                    f"Two paths of `mix` both have {shard.location}. Keep them apart."
                )
    if any(split.location.uri not in owners for split in source.splits):
        raise files_changed()
    numbers = [owners[split.location.uri] for split in source.splits]
    rows = [split.rows or 0 for split in source.splits]
    groups = np.repeat(np.array(numbers, np.min_scalar_type(len(paths))), rows)
    return _sampling("mix", groups, weights, training)


def _weights(argument: str, given: Any, count: int, group: str) -> list[float]:
    weights: list[Any] = list(given) if isinstance(given, Sequence | np.ndarray) else []
    if len(weights) != count or not all(
        isinstance(one, Real) and 0 <= float(one) < math.inf for one in weights
    ):
        raise ArgumentError(
            f"`{argument}` must have a weight of 0 or more for each {group}, {count} in all."
        )
    return list(map(float, weights))


def _sampling(
    argument: str, groups: np.ndarray, weights: list[float], training: Selection
) -> Sampling:
    if not np.array(weights)[np.unique(groups[training.rows()])].any():
        raise ArgumentError(f"`{argument}` gives no weight to any training row.")
    return Sampling(groups, weights)
