"""Which rows a side has: splits by value, group or condition, and sampling by weights."""

import collections
import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from sparktfrecord import batches_rows, tfrecord_batches, write_tfrecord
from sparktfrecord.errors import ArgumentError
from stores import flat, ids


def sides(open_, **options):
    return [flat(ids(side)) for side in open_(64, output="numpy", **options)]


def test_a_rows_side_depends_on_its_values_and_the_seed(batches_of):
    table = pa.table({"id": range(4000), "text": list(map(str, range(4000))), "x": [[0.1]] * 4000})
    training, held_out = sides(open_ := batches_of(table, 900), validation_split=0.25, shuffle=True)
    assert sorted(training + held_out) == list(range(4000))
    assert len(held_out) == pytest.approx(1000, abs=90) and held_out == sorted(held_out)
    moved = table.take(np.random.default_rng(0).permutation(4000)[3:]).select([2, 0, 1])
    kept = set(moved["id"].to_pylist())
    assert set(sides(batches_of(moved), validation_split=0.25)[1]) == set(held_out) & kept
    others = set(sides(open_, validation_split=0.25, seed=1)[1])
    assert len(others & set(held_out)) == pytest.approx(250, abs=60)


def test_a_small_table_always_has_both_sides(batches_of):
    open_ = batches_of({"id": range(5)})
    for seed in range(20):
        assert all(sides(open_, validation_split=0.2, seed=seed))


def test_identical_rows_get_their_share(batches_of):
    _, held_out = sides(batches_of({"id": [0] * 900 + [1] * 100}), validation_split=0.2)
    assert np.bincount(held_out) == pytest.approx([180, 20], abs=2)


def test_a_group_stays_on_one_side(batches_of):
    open_ = batches_of({"id": range(2000), "user": [f"u{row % 200}" for row in range(2000)]})
    training, held_out = sides(open_, features="id", validation_split=0.3, split_by="user")
    assert not {row % 200 for row in training} & {row % 200 for row in held_out}
    assert len(held_out) == pytest.approx(600, abs=200)


@pytest.mark.parametrize(
    "condition",
    [
        "MONTH = 12",
        "day >= '2024-12-01'",
        "month(day) in (12) and not id < 0",
        pc.field("month") > 11,
    ],
    ids=str,
)
def test_a_condition_holds_rows_out_and_null_does_not(condition, batches_of):
    days = [datetime.date(2024, 11, 30), datetime.date(2024, 12, 1), None]
    open_ = batches_of({"id": range(3), "month": [11, 12, None], "day": days})
    assert sides(open_, features="id", validation=condition) == [[0, 2], [1]]


def test_a_sides_rows_come_whole_and_in_order(batches_of):
    table = {"id": range(100), "note": list(map(str, range(100))), "y": [0, 1] * 50}
    training, held_out = batches_of(table)(
        features="id", label="y", validation="id % 10 = 0", output="numpy"
    )
    assert batches_rows(held_out) == pa.table(table).take(list(range(0, 100, 10)))
    assert len(batches_rows(training, columns="note")) == 90
    with pytest.raises(ArgumentError, match="both sides of a split"):
        batches_rows((training, held_out))


@pytest.mark.parametrize("labels", [["a", "b", "c"], [0, 1, 7]])
def test_classes_are_balanced_or_weighted(labels, batches_of):
    classes = np.repeat([0, 1, 2], [800, 90, 10])
    open_ = batches_of({"id": range(900), "y": np.array(labels)[classes]}, 250)
    batches = open_(50, label="y", balance=True, output="numpy", shuffle_bytes=10_000)
    first, second = flat(ids(batches)), flat(ids(batches))
    assert np.bincount(classes[first]).tolist() == [300] * 3
    counts = collections.Counter(first)
    assert {counts[row] for row in range(890, 900)} == {30} and max(
        counts[row] for row in range(800)
    ) == 1
    assert set(first) != set(second)
    for weights in ([2, 1, 0], dict(zip(labels[::-1], [0, 1, 2], strict=True))):
        found = flat(ids(open_(label="y", balance=weights, output="numpy")))
        assert np.bincount(classes[found]).tolist() == [600, 300]
    training, held_out = open_(label="y", balance=True, validation="id % 2 = 0", output="numpy")
    assert flat(ids(held_out)) == list(range(0, 900, 2)) and all(
        row % 2 for row in flat(ids(training))
    )


def test_paths_are_mixed_by_weights(tmp_path):
    paths = [tmp_path / "large", tmp_path / "small"]
    for path, numbers in zip(paths, (range(900), range(900, 1000)), strict=True):
        write_tfrecord({"id": numbers}, path)
    for mix in ([1, 1], {paths[1]: 0.5, paths[0]: 0.5}):
        found = np.array(flat(ids(tfrecord_batches(paths, mix=mix, output="numpy"))))
        assert (found >= 900).sum() == 500 and (found[:100] >= 900).sum() == pytest.approx(
            50, abs=15
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_by": "id"}, "needs a `validation_split`"),
        ({"validation": "id > 0", "validation_split": 0.5}, "not both"),
        ({"validation": "id > 9"}, "holds out none"),
        ({"validation": "day = 1"}, 'names "day"'),
        ({"validation": "id +"}, "not a SQL condition"),
        ({"validation": "id + 1"}, "not true or false"),
        ({"validation": "id in (select 1)"}, "not supported"),
        ({"validation": "(" * 5000 + "id" + ")" * 5000}, "nests too deeply|not a SQL condition"),
        ({"validation": "id = 1 OR " * 200_000 + "id = 2"}, "too long"),
        ({"balance": True}, "exactly one `label`"),
        ({"label": "y", "balance": {"a": 1}}, "a weight to each class"),
        ({"label": "y", "balance": [1, -1]}, "0 or more"),
        ({"label": "y", "balance": [0, 0]}, "no weight to any"),
        ({"mix": [1]}, "several paths"),
        ({"initial_step": 1}, "must be below 1"),
        ({"cache_dir": "s3://bucket/cache?endpoint_override=http://127.0.0.1:1"}, "local disk"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_options_are_named(options, message, tmp_path):
    write_tfrecord({"id": [1, 2], "y": ["a", "b"]}, tmp_path)
    with pytest.raises(ArgumentError, match=message):
        tfrecord_batches(tmp_path, output="numpy", **options)
