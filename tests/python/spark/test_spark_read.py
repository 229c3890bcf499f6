"""`spark_read_tfrecord()` and the data source on real Spark."""

import datetime
import os

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors

from oracle import (
    INTEROP_EXAMPLES,
    as_features,
    column,
    example,
    payloads,
    present_features,
    shards,
    write_records,
)
from sparktfrecord import (
    TFRecordWarning,
    spark_read_tfrecord,
    spark_register_tfrecord,
    spark_write_tfrecord,
    tfrecord_info,
    write_tfrecord,
)
from sparktfrecord.errors import RecordError, SchemaError


@pytest.mark.parametrize("name", INTEROP_EXAMPLES)
def test_interop_files_read_as_tensorflow_parses_them(name, interop, spark):
    table = spark_read_tfrecord(spark, interop / name)
    assert as_features(table.toArrow()) == present_features(interop / name)


def test_records_of_another_type_are_read_as_they_are(interop, spark):
    file = interop / "nucleus_bed.tfrecord.gz"
    with pytest.raises(RecordError, match="ByteArray"):
        spark_read_tfrecord(spark, file)
    rows = spark_read_tfrecord(spark, file, record_type="ByteArray").collect()
    assert [row.byteArray for row in rows] == payloads(file)


@pytest.mark.parametrize("vectors", ["dense", "sparse"])
def test_vectors_come_back_as_vectors(vectors, spark, tmp_path):
    rows = [(Vectors.dense(1, 0),), (Vectors.sparse(2, [1], [5]),), (None,)]
    table = spark.createDataFrame(rows, ["v"])
    spark_write_tfrecord(table, tmp_path, vectors=vectors)
    found = spark_read_tfrecord(spark, tmp_path)
    assert (found.schema, found.collect()) == (table.schema, table.collect())
    assert spark.read.format("tfrecord").load(str(tmp_path)).collect() == table.collect()


def test_types_that_spark_lacks_get_the_nearest_one(spark, tmp_path):
    table = {
        "factor": pa.array(pd.Categorical(["a"])),
        "small": pa.array([255], pa.uint8()),
        "naive": [datetime.datetime(2024, 1, 1)],
        "nothing": pa.nulls(1),
    }
    write_tfrecord(table, tmp_path, partition_by="factor")
    found = spark_read_tfrecord(spark, tmp_path, name="my table")
    assert [one for _, one in found.dtypes] == ["string", "smallint", "timestamp_ntz", "void"]
    assert tuple(spark.table("`my table`").first()) == (
        "a",
        255,
        datetime.datetime(2024, 1, 1),
        None,
    )


def test_a_schema_works_as_a_spark_schema_or_as_ddl(spark, tmp_path):
    write_records(tmp_path / "k=3" / "data", [example(x=[1], y=[0.5], z=[b"a"])])
    ddl = "y array<double>, x int"
    for schema in (ddl, spark.createDataFrame([], ddl).schema):
        found = spark_read_tfrecord(spark, tmp_path, schema)
        assert found.dtypes == [("y", "array<double>"), ("x", "int"), ("k", "int")]
        assert tuple(found.first()) == ([0.5], 1, 3)
    assert spark_read_tfrecord(spark, tmp_path, columns=["z"]).columns == ["z"]


def test_a_large_file_is_split_among_tasks(spark, tmp_path):
    blobs = [os.urandom(100_000) for _ in range(400)]
    write_tfrecord({"x": blobs}, tmp_path / "one.tfrecord")
    for _ in ("by its manifest", "by what inference found"):
        table = spark_read_tfrecord(spark, tmp_path)
        assert table.rdd.getNumPartitions() == 2
        assert table.toArrow()["x"].to_pylist() == blobs
        for manifest in tmp_path.glob(".*"):
            manifest.unlink()


def test_conflicts_between_tasks_are_found(spark, tmp_path):
    for name, value in [("a", 1), ("b", 0.5)]:
        write_records(tmp_path / name, [example(x=[value], filler=[bytes(9_000_000)])])
    with pytest.raises(
        SchemaError, match=r'"x" holds float values in .*/b and int64 values in .*/a'
    ):
        spark_read_tfrecord(spark, tmp_path)


def test_damage_stops_the_read_or_is_skipped_and_counted(spark, tmp_path):
    file = write_records(tmp_path / "data", [example(x=[1]), example(x=[2])])
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(RecordError, match="data, record 2"):
        spark_read_tfrecord(spark, file, "x long", memory=True)
    with pytest.raises(PythonException, match="data, record 2"):
        spark_read_tfrecord(spark, file, "x long").collect()
    for schema in (None, "x long"):
        with pytest.warns(TFRecordWarning, match="Skipped 1 damaged record"):
            assert spark_read_tfrecord(spark, file, schema, on_error="skip").count() == 1


def test_a_cached_read_never_stands_in_for_a_later_one(spark, tmp_path):
    for value in (1, 2):
        file = write_records(tmp_path / "data", [example(x=[value])])
        assert spark_read_tfrecord(spark, file, memory=True).first().x == value


def test_the_format_needs_no_set_up_and_takes_the_connectors_options(spark, tmp_path):
    session = spark.newSession()
    table = session.sql(
        "SELECT id, array(array(id)) AS steps, TIMESTAMP '2024-01-01' AS at FROM range(3)"
    )
    options = {"recordType": "SequenceExample", "codec": "org.apache.hadoop.io.compress.GzipCodec"}
    table.write.format("tfrecord").options(**options).mode("overwrite").save(str(tmp_path))
    table.write.format("tfrecords").options(**options, writeLocality="local").mode("append").save(
        str(tmp_path)
    )
    info = tfrecord_info(tmp_path)
    assert (info.records, info.record_type, info.compression) == (6, "SequenceExample", ["gzip"])
    assert session.read.format("tfrecords").load(str(tmp_path)).collect() == table.collect() * 2
    files = [str(file) for file in shards(tmp_path)]
    assert session.read.format("tfrecord").schema("id int").load(files).dtypes == [("id", "int")]
    assert session.read.format("tfrecord").schema("id int").load(files).count() == 6


def test_the_format_works_in_sql(spark, tmp_path):
    session = spark.newSession()
    spark_register_tfrecord(session)
    write_tfrecord({"x": [1, 2]}, tmp_path)
    session.sql(f"CREATE TEMPORARY VIEW records USING tfrecord OPTIONS (path '{tmp_path}')")
    session.sql("INSERT INTO records VALUES (3)")
    assert session.sql("SELECT sum(x) FROM records").first()[0] == 6
    assert column(tmp_path) == [1, 2, 3]


def test_a_failed_write_through_the_format_leaves_nothing(spark, tmp_path):
    writer = spark.sql("SELECT 123456789D AS x").write.format("tfrecord").mode("overwrite")
    with pytest.raises(Exception, match="123456789 would become 123456792"):
        writer.save(str(tmp_path / "out"))
    assert list(tmp_path.iterdir()) == []
