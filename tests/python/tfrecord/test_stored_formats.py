"""Data sets written by released versions, which every later one must read. Never rewrite them."""

import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from sparktfrecord import read_tfrecord, tfrecord_info
from sparktfrecord.files.uris import Resolver
from sparktfrecord.schema.types import VECTOR
from sparktfrecord.tfrecord.history import History

STORED = Path(__file__).parents[1] / "stored"
TABLE = pa.table(
    {
        "part": ["a/b", None],
        "flag": [True, None],
        "small": pa.array([255, None], pa.uint8()),
        "double": [0.5, None],
        "price": pa.array([Decimal("12.34"), None], pa.decimal128(6, 2)),
        "bytes": [b"\xff\x00", None],
        "size": pa.DictionaryArray.from_arrays(
            pa.array([1, None], "int32"), ["s", "l"], ordered=True
        ),
        "day": [datetime.date(2024, 2, 29), None],
        "at": pa.array([1_700_000_000_123_456, None], pa.timestamp("us", "Asia/Tokyo")),
        "grid": [[[1, 2], []], None],
        "point": [{"x": 1}, {"x": None}],
        "counts": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
        "vector": pa.array([{"type": 0, "size": 3, "indices": [1], "values": [2.0]}, None], VECTOR),
    }
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["example", "sequence-exact-gzip", "single.tfrecord"])
def test_version_1_reads_whole(name):
    found = read_tfrecord(STORED / "v1" / name)
    assert found.schema == TABLE.schema
    assert sorted(found.to_pylist(), key=str) == sorted(TABLE.to_pylist(), key=str)
    assert tfrecord_info(STORED / "v1" / name).records == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["partition-written-anew", "partition-overwritten", "folder-written-anew"]
)
def test_version_1_reads_whole_after_shards_were_replaced(name):
    """Day 2 was removed and appended, or overwritten through its folder; or `rm *` came first."""
    assert read_tfrecord(STORED / "v1" / name).to_pydict() == {"day": [1, 2], "x": [1, 20]}


@pytest.mark.filterwarnings("error")
def test_version_1_with_tensors_ranges_and_write_ids_reads_whole():
    found = read_tfrecord(folder := STORED / "tensors-v1", filter="name > 'a'")
    assert found.to_pydict() == {"name": ["b"], "hash": [2**64 - 1], "grid": [[0.5, 1.5]]}
    assert found["grid"].type == pa.fixed_shape_tensor(pa.float16(), [1, 2])
    assert History(Resolver().one(folder)).last_number("job") == 7
