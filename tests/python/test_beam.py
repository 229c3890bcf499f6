"""The Beam transforms, on the direct runner."""

import datetime
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pytest

from oracle import example, write_records
from sparktfrecord import read_tfrecord, tfrecord_info, tfrecord_schema, write_tfrecord
from sparktfrecord.errors import PathExistsError, SchemaError

beam = pytest.importorskip("apache_beam", reason="Beam is only in `make test-beam`'s environment")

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


def test_the_example_in_the_docs_takes_integers_with_a_null(tmp_path):
    penguins = {"species": ["Adelie", "Adelie", "Gentoo"], "mass": [3750, None, 5000]}
    write_tfrecord(penguins, tmp_path / "penguins", compression="gzip")
    tfrecord_schema(tmp_path / "penguins", tmp_path / "schema.pbtxt")
    page = (Path(__file__).parents[2] / "docs" / "beam.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True, timeout=120)
    assert read_tfrecord(tmp_path / "means").sort_by("species").to_pydict() == {
        "species": ["Adelie", "Gentoo"],
        "mass": [3750.0, 5000.0],
    }


def test_columns_that_a_dataframe_leaves_untyped_keep_their_values(tmp_path):
    table = TABLE.drop_columns("counts")
    write_tfrecord(table, tmp_path / "in")
    for mode in ("error", "append"):
        with pipeline() as root:
            rows = to_pcollection(to_dataframe(root | ReadExamples(tmp_path / "in")))
            _ = rows | WriteExamples(tmp_path / "out", mode=mode)
    assert read_tfrecord(tmp_path / "out").sort_by("id") == table.take([0, 0, 1, 1])
    with pytest.raises(PathExistsError):
        _ = rows | "again" >> WriteExamples(tmp_path / "out")


class Untyped(NamedTuple):
    x: Any


def test_an_untyped_field_takes_the_type_that_suits_all_its_batches(tmp_path):
    def write(values, name):
        with pipeline() as root:
            rows = root | beam.Create(values, reshuffle=False)
            _ = rows | beam.Map(Untyped).with_output_types(Untyped) | WriteExamples(tmp_path / name)
        return read_tfrecord(tmp_path / name)["x"]

    found = write([None] * 4096 + [1] * 4096 + [0.5], "numbers")
    assert (found.type, found.null_count, sum(found.drop_null().to_pylist())) == (
        pa.float64(),
        4096,
        4096.5,
    )
    with pytest.raises(Exception, match="do not agree on a type"):
        write([1] * 4096 + ["a"], "mixed")


def test_an_empty_collection_gives_a_typed_data_set_and_no_schema_is_refused(tmp_path):
    with pipeline() as root:
        rows = root | beam.Create([1]) | beam.Map(lambda x: beam.Row(x=int(x)))
        _ = rows | beam.Filter(lambda row: False) | WriteExamples(tmp_path)
    assert (tfrecord_info(tmp_path).records, read_tfrecord(tmp_path).column_names) == (0, ["x"])
    with pytest.raises(SchemaError, match="has no schema"):
        _ = pipeline() | beam.Create([1]) | WriteExamples(tmp_path / "other")
