"""The Beam transforms, on the direct runner."""

import datetime

import pandas as pd
import pyarrow as pa
import pytest

from oracle import example, write_records
from sparktfrecord import read_tfrecord, tfrecord_info, write_tfrecord
from sparktfrecord.errors import PathExistsError, SchemaError

beam = pytest.importorskip("apache_beam", reason="Beam is only in `make test-latest`'s environment")

from apache_beam.dataframe.convert import to_dataframe, to_pcollection  # noqa: E402
from apache_beam.testing.util import assert_that, equal_to  # noqa: E402

from sparktfrecord.beam import ReadExamples, WriteExamples  # noqa: E402

TABLE = pa.table(
    {
        "id": [1, 2**60],
        "flag": [True, None],
        "score": [0.5, None],
        "name": [None, "é"],
        "bytes": [b"\xff", b""],
        "day": [datetime.date(2024, 2, 29), None],
        "at": pa.array([1_700_000_000_123_456, None], pa.timestamp("us", "UTC")),
        "grid": [[[1], []], None],
        "point": [{"x": 1.5}, None],
        "counts": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
    }
)


def pipeline():
    return beam.Pipeline("FnApiRunner")


def test_a_table_goes_through_beam_and_back(tmp_path):
    write_tfrecord(TABLE, tmp_path / "in")
    with pipeline() as root:
        _ = (
            root
            | ReadExamples(tmp_path / "in")
            | beam.Reshuffle()
            | WriteExamples(tmp_path / "out")
        )
    assert read_tfrecord(tmp_path / "out").sort_by("id") == TABLE
    with pytest.raises(PathExistsError):
        _ = pipeline() | ReadExamples(tmp_path / "in") | WriteExamples(tmp_path / "out")


def test_select_takes_inferred_rows(tmp_path):
    records = [example(**{"Sepal.Length": [length], "other": [b"a"]}) for length in (1, 2)]
    write_records(tmp_path / "iris.tfrecord", records)
    with pipeline() as root:
        rows = root | ReadExamples(tmp_path) | beam.Select("Sepal_Length")
        assert_that(rows | beam.Map(tuple), equal_to([(1,), (2,)]))


def test_a_group_by_on_the_penguins_equals_pandas(interop, tmp_path):
    files, schema = f"{interop}/tfx_penguin_*.gz", interop / "tfx_penguin.schema.pbtxt"
    with pipeline() as root:
        means = to_dataframe(root | ReadExamples(files, schema)).groupby("species").mean()
        _ = to_pcollection(means, include_indexes=True) | WriteExamples(tmp_path)
    found = read_tfrecord(tmp_path).to_pandas().set_index("species").sort_index()
    expected = read_tfrecord(files, schema).to_pandas().groupby("species").mean()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-5)


def test_an_empty_collection_gives_a_typed_data_set_and_no_schema_is_refused(tmp_path):
    with pipeline() as root:
        rows = root | beam.Create([1]) | beam.Map(lambda x: beam.Row(x=int(x)))
        _ = rows | beam.Filter(lambda row: False) | WriteExamples(tmp_path)
    assert (tfrecord_info(tmp_path).records, read_tfrecord(tmp_path).column_names) == (0, ["x"])
    with pytest.raises(SchemaError, match="has no schema"):
        _ = pipeline() | beam.Create([1]) | WriteExamples(tmp_path / "other")
