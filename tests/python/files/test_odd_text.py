"""Names, values and paths that look like syntax stay data, in any locale and time zone."""

import datetime
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from models import saved
from oracle import disown, examples, run_python, shards
from sparktfrecord import (
    batch_predict,
    parquet_batches,
    read_tfrecord,
    spark_batches,
    spark_read_tfrecord,
    spark_tf_predict,
    spark_write_tfrecord,
    tfrecord_batches,
    tfrecord_dataset,
    tfrecord_schema,
    write_tfrecord,
)

ODD = [" a b ", "a.b", "it's", 'say "x"', "a`b", "`", "..", ".", "*", "a?", "[a]", "{a,b}", "a%2Fb"]
ODD += [
    "a=b",
    "a\\b",
    "a#b",
    "a:b",
    "a+b",
    "a,b",
    "$(x)",
    "a\nb",
    "-x",
    "~",
    "日本語",
    "مرحبا",
    "İı",
]
WITH_SLASHES = [*ODD, "a/b", "../../x", "/", "x'); DROP TABLE t; --"]
FOLDERS = [name for name in ODD if name not in (".", "..")]


def test_column_names(tmp_path):
    table = pa.table({name: [index] for index, name in enumerate(WITH_SLASHES)})
    write_tfrecord(table, tmp_path / "records")
    pq.write_table(table, tmp_path / "table.parquet")
    assert examples(tmp_path / "records") == [table.to_pydict()]
    schema = tmp_path / "schema.pbtxt"
    tfrecord_schema(tmp_path / "records", schema)
    for given in (None, schema):
        assert read_tfrecord(tmp_path / "records", given).to_pydict() == table.to_pydict()
    for batches in tfrecord_batches(tmp_path / "records"), parquet_batches(tmp_path / "*.parquet"):
        (batch,) = batches
        assert {name: one.numpy().tolist() for name, one in batch.items()} == table.to_pydict()


@pytest.mark.slow
def test_column_names_on_spark(spark, tmp_path):
    row = [float(index) for index in range(len(WITH_SLASHES))]
    expected = {name: [value] for name, value in zip(WITH_SLASHES, row, strict=True)}
    pq.write_table(pa.table(expected), tmp_path / "table.parquet")
    spark_write_tfrecord(spark.read.parquet(str(tmp_path / "table.parquet")), tmp_path / "direct")
    table = spark_read_tfrecord(spark, tmp_path / "direct", name="a`; DROP TABLE t; --")
    spark_write_tfrecord(table, tmp_path / "records")
    assert examples(tmp_path / "direct") == examples(tmp_path / "records") == [expected]
    (batch,) = spark_batches(table)
    assert {name: one.numpy().tolist() for name, one in batch.items()} == expected
    model = saved(tmp_path / "model", lambda x: {"y": x * 2}, x=([None, len(row)], "float32"))
    scored = spark_tf_predict(table, model, WITH_SLASHES)
    assert scored.columns == [*WITH_SLASHES, "y"]
    assert list(scored.first()) == [*row, [2 * value for value in row]]


@pytest.mark.parametrize("name", ["k", "..", "a/b=c", "_k", "*"])
def test_partition_values_and_names(name, spark, tmp_path):
    values = [*WITH_SLASHES, "", None, "__HIVE_DEFAULT_PARTITION__"]
    table = pa.table({"x": range(len(values)), name: values})
    folders = tmp_path / "data" / "local", tmp_path / "data" / "spark"
    write_tfrecord(table, folders[0], partition_by=name)
    spark_write_tfrecord(spark_read_tfrecord(spark, folders[0]), folders[1], partition_by=name)
    assert {file.parent.parent for file in shards(tmp_path)} == set(folders)
    for folder in folders:
        assert read_tfrecord(folder).sort_by("x") == table
        disown(folder)
        assert read_tfrecord(folder).sort_by("x") == table


def test_paths(spark, tmp_path):
    model = saved(tmp_path / "model", lambda x: {"y": x + 1}, x=([None], "int64"))
    # Neighbours that the names would match, if they were taken for patterns.
    for name in ("a", "b", "ab"):
        write_tfrecord({"x": [-1]}, tmp_path / "data" / name)
    for index, name in enumerate(FOLDERS):
        path = tmp_path / "data" / name
        write_tfrecord({"x": [-1]}, path)
        spark_write_tfrecord(spark.range(index, index + 1, 1, 1).toDF("x"), path, mode="overwrite")
        assert examples(path) == [{"x": [index]}], name
        assert read_tfrecord(path).to_pydict() == {"x": [index]}
        assert [row.x for row in spark_read_tfrecord(spark, path).collect()] == [index]
        assert len(list(tfrecord_dataset(path))) == 1
        summary = batch_predict(str(path), model, tmp_path / "results" / name)
        assert summary.results == 1
    assert sorted(os.listdir(tmp_path / "data")) == sorted([*FOLDERS, "a", "b", "ab"])  # noqa: PTH208
    assert len(list((tmp_path / "results").iterdir())) == len(FOLDERS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"TZ": "Pacific/Kiritimati", "LC_ALL": "POSIX", "PYTHONUTF8": "0"},
        {"TZ": "America/St_Johns", "LC_ALL": "C.UTF-8", "_JAVA_OPTIONS": "-Duser.language=tr"},
    ],
)
def test_results_do_not_depend_on_the_locale_or_time_zone(settings, tmp_path):
    # In the hour that Newfoundland has twice.
    instant = datetime.datetime(2023, 11, 5, 4, 0, 0, 1, datetime.UTC)
    table = pa.table(
        {
            "IDİ": ["ıé日本"],
            "x": [1234.5],
            "at": [instant],
            "wall": [instant.replace(tzinfo=None)],
            "day": [instant.date()],
            "when": [instant],
            "word": ["é日本"],
        }
    )
    pq.write_table(table, tmp_path / "table.parquet")
    source = """
        import os, sys
        import pyarrow.parquet as pq
        from pyspark.sql import SparkSession
        from sparktfrecord import *

        os.chdir(sys.argv[1])
        options = {"mode": "OVERWRITE", "compression": "GZIP", "partition_by": ["when", "word"]}
        write_tfrecord(pq.read_table("table.parquet"), "local", **options)
        spark = SparkSession.builder.master("local").getOrCreate()
        spark_write_tfrecord(spark.read.parquet("table.parquet"), "direct", **options)
        spark_write_tfrecord(spark_read_tfrecord(spark, "local"), "spark", **options)
        pq.write_table(read_tfrecord("spark"), "back.parquet")
    """
    run_python(source, tmp_path, **settings)
    write_tfrecord(table, tmp_path / "here", partition_by=["when", "word"])
    folder = shards(tmp_path / "here")[0].parent.relative_to(tmp_path / "here")
    for name in ("local", "direct", "spark"):
        assert examples(tmp_path / name / folder) == examples(tmp_path / "here")
    assert pq.read_table(tmp_path / "back.parquet").to_pylist() == table.to_pylist()
