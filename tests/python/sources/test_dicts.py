"""Writing Python's dicts: one of columns, or one for each row."""

import datetime

import numpy as np
import pytest

from oracle import column
from sparktfrecord import read_tfrecord, write_tfrecord
from sparktfrecord.errors import ArgumentError, SchemaError


@pytest.mark.parametrize("collection", [list, tuple, iter])
@pytest.mark.parametrize(
    "rows",
    [
        [{"text": "hello"}, {"text": "world"}],
        [{"raw": b"ab", "tokens": [1, 2]}, {"raw": b"c", "tokens": []}],
        [{"point": {"x": 1, "y": 2}}, {"point": None}],
        [{"a": [1, 2], "b": [3]}, {"a": [4], "b": [5]}],
        [{"day": datetime.date(2024, 1, 1), "x": np.int64(1)}],
    ],
)
def test_each_dict_is_a_row(rows, collection, tmp_path):
    write_tfrecord(collection(rows), tmp_path)
    assert read_tfrecord(tmp_path).to_pylist() == rows


def test_a_late_row_may_bring_a_new_key_or_a_wider_type(tmp_path):
    rows = [{"x": 1, "note": None}] * 50_000 + [{"x": 0.5, "note": "a", "tags": ["b"]}]
    write_tfrecord(iter(rows), tmp_path)
    found = read_tfrecord(tmp_path)
    assert found.num_rows == len(rows)
    assert found.take([0, 50_000]).to_pylist() == [{"x": 1, "note": None, "tags": None}, rows[-1]]


def test_dicts_of_arrays_are_tables(tmp_path):
    write_tfrecord(({"x": np.arange(2) + start} for start in (0, 2)), tmp_path)
    assert column(tmp_path) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ({"text": "hello"}, ArgumentError, '"text" is a single str'),
        ({"a": [1], "b": [1, 2]}, ArgumentError, "differ in length"),
        ([{"tokens": [1, 2]}, {"tokens": [3]}], ArgumentError, "one row or several"),
        ([{"x": 1}, 2], ArgumentError, "Row 2 of `x` must be a dict"),
        ([{"x": 1}, {"x": "a"}], SchemaError, '"x" has no one Arrow type'),
        ([{"x": 1}] * 64 + [{"x": "a"}], SchemaError, "do not agree on a type.*x"),
        ([{"x": 2**53 + 1}] * 100 + [{"x": 0.5}], SchemaError, '"x" has no one Arrow type'),
        (
            [{"x": datetime.date(2024, 1, 1)}, {"x": datetime.datetime(2024, 1, 1, 12)}],
            SchemaError,
            "both dates and times",
        ),
    ],
)
def test_what_could_be_misread_is_refused(x, error, message, tmp_path):
    with pytest.raises(error, match=message):
        write_tfrecord(x, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
