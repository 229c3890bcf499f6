"""Write, then read, from each kind of table."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from oracle import column, comparable, shards
from random_tables import Generator, stored_rows
from sparktfrecord import read_tfrecord, tfrecord_info, write_tfrecord
from sparktfrecord.errors import ArgumentError, SchemaError


@pytest.mark.parametrize("seed", range(300))
def test_a_random_table_comes_back(seed, tmp_path):
    table, exact = Generator(seed).table(), seed % 2 == 0
    write_tfrecord(
        table,
        tmp_path,
        "SequenceExample" if seed % 3 == 0 else "Example",
        doubles="exact" if exact else "check",
        vectors="sparse" if seed % 5 == 0 else "dense",
        compression=["none", "gzip", "zlib"][seed % 7 % 3],
        max_records_per_file=9,
    )
    found = read_tfrecord(tmp_path)
    found.validate(full=True)
    assert found.schema == table.schema
    assert comparable(stored_rows(found, True)) == comparable(stored_rows(table, exact))


@pytest.mark.parametrize("seed", range(20))
def test_an_empty_table_keeps_its_types(seed, tmp_path):
    table = Generator(seed).table().slice(0, 0)
    write_tfrecord(table, tmp_path)
    assert read_tfrecord(tmp_path).schema == table.schema
    assert tfrecord_info(tmp_path).records == 0


@pytest.mark.parametrize("rows", [1, 7, 8, 9, 1000])
def test_many_columns_of_single_values_come_back_from_any_slice(rows, tmp_path):
    random = np.random.default_rng(rows)
    types = ["int8", "uint32", "int64", "float", "double", "string", "binary", "bool"]

    def made(place):
        numbers = random.integers(0, 100, rows + 11)
        missing = random.random(len(numbers)) < place % 3 / 2
        name = types[place % len(types)]
        if name in ("string", "binary"):
            numbers = [f"{'aé'[place % 5 % 2]}{number}" for number in numbers]
        return pa.array(numbers, mask=missing).cast(name)

    table = pa.table({f"c{place}": made(place) for place in range(240)})[11:]
    write_tfrecord(table, tmp_path)
    found = read_tfrecord(tmp_path)
    found.validate(full=True)
    assert found == table


def test_a_factor_keeps_its_order_and_unused_levels(tmp_path):
    sizes = pd.Categorical(["small", None, "large"], ["small", "medium", "large"], ordered=True)
    write_tfrecord(pd.DataFrame({"size": sizes, "also": sizes}), tmp_path, partition_by="also")
    found = read_tfrecord(tmp_path).to_pandas()
    for name in found:
        assert found[name].dtype == sizes.dtype
        assert (
            found[name]
            .value_counts(dropna=False)
            .equals(pd.Series(sizes, name=name).value_counts(dropna=False))
        )


def test_decimals_round_to_the_nearest_and_stay_inside_their_type(tmp_path):
    values = [Decimal("12.34"), Decimal("99999999.99"), Decimal("-99999999.99"), None]
    write_tfrecord({"x": pa.array(values, pa.decimal128(10, 2))}, tmp_path)
    assert column(tmp_path) == values


def test_exact_keeps_every_digit(tmp_path):
    table = pa.table(
        {
            "double": [0.1234567890123456, 1e300, None],
            "decimal": [Decimal("12345678901234567890.000000001"), Decimal("1e-9"), None],
        }
    )
    write_tfrecord(table, tmp_path, doubles="exact")
    assert read_tfrecord(tmp_path) == table


def test_every_kind_of_table_gives_the_same_bytes(tmp_path):
    columns = {"id": [1, 2], "name": ["a", None], "tokens": [[1, 2], []], "score": [0.5, None]}
    table = pa.table(columns)
    pq.write_table(table, tmp_path / "table.parquet")
    sources = [
        columns,
        table,
        table.to_batches()[0],
        table.to_reader(),
        (table.slice(row, 1) for row in range(2)),
        pyarrow.dataset.dataset(tmp_path / "table.parquet"),
        pd.DataFrame(columns, index=[7, 3]),
        pd.DataFrame(columns).set_index("id"),
        pl.DataFrame(columns),
        pl.LazyFrame(columns),
    ]
    for index, source in enumerate(sources):
        write_tfrecord(source, tmp_path / f"{index}.tfrecord")
        assert read_tfrecord(tmp_path / f"{index}.tfrecord") == table
    assert len({file.read_bytes() for file in tmp_path.glob("*.tfrecord")}) == 1


def test_a_long_pandas_frame_takes_its_types_from_all_rows(tmp_path):
    rows = 140_000
    frame = pd.DataFrame({"x": np.arange(rows), "late": [None] * (rows - 1) + ["text"]})
    write_tfrecord(frame, tmp_path)
    assert read_tfrecord(tmp_path).to_pandas().equals(frame)


def test_tables_that_cannot_be_written_get_a_clear_error(tmp_path):
    with pytest.raises(SchemaError, match='"mixed" has no one Arrow type'):
        write_tfrecord(pd.DataFrame({"mixed": [1, "a"]}), tmp_path / "out")
    with pytest.raises(SchemaError, match="same columns and types"):
        write_tfrecord([pa.table({"x": [1]}), pa.table({"x": [0.5]})], tmp_path / "out")
    with pytest.raises(ArgumentError, match="not str"):
        write_tfrecord("table.parquet", tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "values",
    [
        ["a/b", "..", "", None, "__HIVE_DEFAULT_PARTITION__", "50%", "x=y *?[", "日本", "007"],
        [1, -5, None],
        [True, False],
        [0.1, 1e300],
        [Decimal("1.50")],
        [datetime.date(2024, 2, 29), None],
        pa.array([1, 1_700_000_000_123_456], pa.timestamp("us", "Asia/Tokyo")),
        pa.array([1_700_000_000_123_456], pa.timestamp("us")),
    ],
)
@pytest.mark.parametrize("name", ["key", "_a=b/c", ".hidden"])
def test_partition_values_stay_data(values, name, tmp_path):
    table = pa.table({name: values, "x": range(len(values))})
    write_tfrecord(table, tmp_path / "out", partition_by=name)
    assert read_tfrecord(tmp_path / "out").sort_by("x") == table
    assert [file.parent.parent for file in shards(tmp_path)] == [tmp_path / "out"] * len(values)


def test_many_partitions_make_one_shard_each_and_keep_row_order(tmp_path):
    rows = np.arange(150_000)
    table = pa.table({"a": rows % 20, "x": rows, "b": rows % 3})
    write_tfrecord(table, tmp_path, partition_by=["a", "b"], compression="gzip")
    assert len(shards(tmp_path)) == 60
    assert read_tfrecord(tmp_path).sort_by("x") == table
    assert read_tfrecord(tmp_path / "a=19" / "b=2") == table.filter(
        (rows % 20 == 19) & (rows % 3 == 2)
    )


def test_max_records_per_file_cuts_shards_in_order(tmp_path):
    write_tfrecord({"x": range(10)}, tmp_path, max_records_per_file=4)
    assert [column(file) for file in shards(tmp_path)] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_reading_can_stop_early_stream_and_select(tmp_path):
    table = pa.table({"x": range(10), "y": list("abcdefghij"), "z": [[1]] * 10})
    write_tfrecord(table, tmp_path, max_records_per_file=3)
    assert read_tfrecord(tmp_path, n_max=4) == table.slice(0, 4)
    assert read_tfrecord(tmp_path, n_max=0) == table.slice(0, 0)
    assert read_tfrecord(tmp_path, columns=["z", "x"]) == table.select(["z", "x"])
    batches = list(read_tfrecord(tmp_path, batch_size=4))
    assert [batch.num_rows for batch in batches] == [4, 4, 2]
    assert pa.Table.from_batches(batches) == table
    with pytest.raises(ArgumentError, match=r'names "X".*Its columns are "x", "y", "z"'):
        read_tfrecord(tmp_path, columns="X")


def test_a_long_write_shows_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sparktfrecord.progress._QUIET_SECONDS", 0)
    write_tfrecord({"x": range(10)}, tmp_path, progress=True)
    assert "Writing" in capsys.readouterr().err
