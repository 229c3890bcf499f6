"""When rounding a double to 32 bits is more than rounding."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from oracle import column
from sparktfrecord import read_tfrecord, write_tfrecord
from sparktfrecord.errors import ArgumentError, DataLossError

SECONDS = [1.7e9 + second for second in range(59)] + [1.7e9 + 59.5]
LATITUDES = [48.8583 + step * 1e-6 for step in range(100)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (SECONDS, "1700000001 would become 1700000000"),
        ([0.1, *range(2**24, 2**30, 12_345_677)], "whole numbers"),
        ([SECONDS], "whole numbers"),
        ([Decimal(str(one)) for one in SECONDS], "whole numbers"),
        ([one + 0.25 for one in SECONDS], "varies too little"),
        ([*LATITUDES, None, np.nan, np.inf], "varies too little.*between 48.8583 and"),
        ([-one for one in LATITUDES], "between -48.858399 and -48.8583,"),
        ([1e-50, 2e-50], "varies too little"),
    ],
)
def test_rounding_that_blurs_a_column_is_refused(values, message, tmp_path):
    with pytest.raises(DataLossError, match=f'"x" .*{message}'):
        write_tfrecord({"x": pa.array(values)}, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "values",
    [
        [0.1] * 3,
        [0.1, 0.2, 123456789.0],
        [1.0, 1.0 + 2**-20],
        [np.nan, None],
        [-1e30, 0.1, 0.2, 0.3],
    ],
)
def test_plain_rounding_passes(values, tmp_path):
    write_tfrecord({"x": values}, tmp_path)
    rounded = [None if value is None else float(np.float32(value)) for value in values]
    assert repr(column(tmp_path)) == repr(rounded)


def test_a_column_is_judged_over_all_its_batches(tmp_path):
    parts = [pa.table({"x": LATITUDES * 1000}), pa.table({"x": [0.0] * 100_000})]
    write_tfrecord(parts, tmp_path)
    assert read_tfrecord(tmp_path).num_rows == 200_000


@pytest.mark.parametrize("doubles", [{"time": "exact", "id": "round"}, "time=exact, id=round"])
def test_doubles_can_be_given_by_column(doubles, tmp_path):
    table = {"time": SECONDS[:2], "id": [123456789.0, 1.0], "x": [0.1, 0.2]}
    write_tfrecord(table, tmp_path / "out", doubles=doubles)
    assert read_tfrecord(tmp_path / "out").to_pydict() == {
        "time": SECONDS[:2],
        "id": [123456792.0, 1.0],
        "x": np.float32([0.1, 0.2]).tolist(),
    }
    with pytest.raises(DataLossError, match='"id"'):
        write_tfrecord(table, tmp_path / "checked", doubles={"time": "exact"})
    with pytest.raises(ArgumentError, match='`doubles` names "Time"'):
        write_tfrecord(table, tmp_path / "typo", doubles={"Time": "exact"})
