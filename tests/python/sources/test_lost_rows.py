"""Files that would give fewer rows, other rows or other values than were written."""

import gzip
import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from command_line import run
from models import scaling
from oracle import column, example, shards, write_records
from sparktfrecord import (
    TFRecordWarning,
    batch_predict,
    parquet_batches,
    read_tfrecord,
    spark_read_tfrecord,
    spark_write_tfrecord,
    tfrecord_batches,
    tfrecord_dataset,
    tfrecord_info,
    tfrecord_schema,
    tfrecord_spec,
    write_tfrecord,
)
from sparktfrecord.errors import PathError, RecordError

READERS = [read_tfrecord, tfrecord_info, tfrecord_schema, tfrecord_spec, tfrecord_batches]


def cut(file):
    """Keep the first of three records."""
    pack, unpack = (gzip.compress, gzip.decompress) if file.suffix == ".gz" else (bytes, bytes)
    content = unpack(file.read_bytes())
    file.write_bytes(pack(content[: len(content) // 3]))


LOSSES = {
    "is empty": (lambda file: file.write_bytes(b""), 3),
    "has changed": (cut, 2),
    "is missing": (lambda file: file.unlink(), 3),
}


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"partition_by": "k"}])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_shard_that_lost_rows_is_damage_in_every_reader(loss, options, tmp_path):
    table = {"x": [0.1 * x for x in range(6)], "k": [1, 1, 1, 2, 2, 2]}
    write_tfrecord(table, tmp_path, max_records_per_file=3, doubles="exact", **options)
    damage, lost = LOSSES[loss]
    damage(shard := shards(tmp_path)[1])
    for read in [*READERS, tfrecord_dataset]:
        for path in (tmp_path, tmp_path / "**" / "part-*"):
            with pytest.raises(RecordError, match=f"{shard.name}.*{loss}.*3 records"):
                read(path)
    report = json.loads(run("verify", tmp_path, "--json", code=1))
    assert (report["records"], report["damaged"]) == (6 - lost, lost)
    with pytest.warns(TFRecordWarning, match=f"Skipped {lost} damaged records"):
        assert column(tmp_path, on_error="skip") == table["x"][: 6 - lost]
    with pytest.warns(TFRecordWarning, match=f"Skipped {lost} damaged records"):
        assert tfrecord_info(tmp_path, on_error="skip").records == 6 - lost
    assert column(shards(tmp_path)[0]) == table["x"][:3]


@pytest.mark.parametrize("loss", LOSSES)
def test_spark_and_the_batch_job_see_lost_rows_too(loss, spark, tmp_path):
    write_tfrecord({"x": [0.0, 1.0, 2.0] * 2}, tmp_path / "data", max_records_per_file=3)
    damage, lost = LOSSES[loss]
    damage(shards(tmp_path / "data")[1])
    with pytest.raises(RecordError, match=loss):
        spark_read_tfrecord(spark, tmp_path / "data", "x float")
    with pytest.raises(Exception, match=loss):
        spark.read.format("tfrecord").load(str(tmp_path / "data"))
    with pytest.warns(TFRecordWarning, match=f"Skipped {lost}"):
        assert spark_read_tfrecord(spark, tmp_path / "data", on_error="skip").count() == 6 - lost
    summary = batch_predict(tmp_path / "data", scaling(tmp_path / "model", 2), tmp_path / "out")
    assert (summary.inputs, summary.errors) == (6, lost)


@pytest.mark.parametrize("mode", ["error", "ignore", "append", "overwrite"])
def test_a_folder_that_was_emptied_by_hand_can_be_filled_anew(mode, tmp_path):
    write_tfrecord({"x": [1]}, tmp_path)
    shards(tmp_path)[0].unlink()
    write_tfrecord({"x": ["a"]}, tmp_path, mode=mode)
    assert column(tmp_path) == ["a"]
    assert len(list(tmp_path.glob(".*"))) == 1


def test_a_single_file_may_be_replaced_but_not_cut(tmp_path):
    write_tfrecord({"x": [1, 2, 3]}, file := tmp_path / "one.tfrecord")
    cut(file)
    with pytest.raises(RecordError, match=r"has changed.*on purpose, delete \.tfrecord-"):
        read_tfrecord(file)
    write_records(file, [example(x=[7])] * 4)
    assert column(file) == [7] * 4


def test_shards_copied_without_their_manifest_say_so(tmp_path):
    label = pa.DictionaryArray.from_arrays(pa.array([0, 1], "int32"), ["low", "high"])
    write_tfrecord({"label": label, "x": [2.0, 0.0]}, tmp_path / "data", doubles="exact")
    (tmp_path / "new").mkdir()
    shutil.copy(shards(tmp_path / "data")[0], tmp_path / "new")
    for read in READERS:
        with pytest.raises(RecordError, match=r"manifest \.tfrecord-.* is missing.*cp -r"):
            read(tmp_path / "new")
    assert "is missing" in run("verify", tmp_path / "new", code=1)
    assert column(tmp_path / "new", "label", schema="label string") == ["low", "high"]
    assert len(list(tfrecord_dataset(tmp_path / "new"))) == 2
    with pytest.warns(TFRecordWarning, match="plain features"):
        assert read_tfrecord(tmp_path / "new", on_error="skip").num_rows == 2


def test_a_renamed_partition_keeps_its_types(tmp_path):
    write_tfrecord({"x": [True], "k": [1]}, tmp_path, partition_by="k")
    (tmp_path / "k=1").rename(tmp_path / "k=2")
    assert read_tfrecord(tmp_path).to_pylist() == [{"x": True, "k": 2}]


def blobs(value):
    """Several reads' worth of rows, the same in size whatever the value."""
    return pa.table({"x": [value] * 400, "filler": [bytes([value]) * 100_000] * 400})


@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_tfrecord_file_replaced_under_a_reader_never_mixes(is_in_place, tmp_path):
    write_tfrecord(blobs(1), file := tmp_path / "one.tfrecord")
    write_tfrecord(blobs(2), other := tmp_path / "other.tfrecord")
    reader, seen = read_tfrecord(file, batch_size=10), set()
    with pytest.raises(PathError, match="has changed since it was opened"):
        for batch in reader:
            if not seen:
                (shutil.copyfile if is_in_place else os.replace)(other, file)
            seen.update(batch["x"].to_pylist())
    assert seen == {1}


def test_an_object_replaced_within_a_second_never_mixes(s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    write_tfrecord({"x": [1]}, path := "s3://bucket/replaced.tfrecord")
    reader = read_tfrecord(path, batch_size=1)
    write_tfrecord({"x": [2]}, path, mode="overwrite")
    with pytest.raises(PathError, match="has changed since it was opened"):
        reader.read_all()


def test_a_parquet_file_replaced_under_a_reader_never_mixes(tmp_path):
    options = {"row_group_size": 20, "compression": "none", "use_dictionary": False}
    pq.write_table(blobs(1), file := tmp_path / "one.parquet", **options)
    batches = parquet_batches(file, 10)
    pq.write_table(blobs(2), file, **options)
    with pytest.raises(Exception, match="has changed since it was opened"):
        list(batches)


@pytest.mark.parametrize(
    ("log", "data", "message"),
    [
        ("_delta_log/00000000000000000000.json", "day=1", 'a Delta table.*"delta"'),
        ("_delta_log/00000000000000000000.json", "", 'a Delta table.*"delta"'),
        ("metadata/00000-1b2c.metadata.json", "data/day=1", 'an Iceberg table.*"iceberg"'),
        (".hoodie/hoodie.properties", "2024/01/01", 'a Hudi table.*"hudi"'),
        ("_spark_metadata/0", "", "a Spark stream's output"),
    ],
)
def test_a_table_with_a_log_is_left_to_spark(log, data, message, tmp_path):
    table, model = tmp_path / "table", scaling(tmp_path / "model", 2)
    for file in (table / log, part := table / data / "part-0.parquet"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    pq.write_table(pa.table({"x": [1.0]}), part)
    for path in (table, part.parent, part, table / "**" / "*.parquet"):
        for read in (parquet_batches, lambda path: batch_predict(path, model, tmp_path / "out")):
            with pytest.raises(PathError, match=f"{table} is {message}.*spark_batches"):
                read(path)
        assert "in Spark" in run("convert", path, tmp_path / "out", code=1)


def test_a_real_streams_output_is_refused_here_and_right_through_spark(spark, tmp_path):
    spark.range(3).write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema("id long").parquet(str(tmp_path / "in")).writeStream
    stream = stream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    stream.trigger(availableNow=True).start(str(tmp_path / "sink")).awaitTermination(120)
    pq.write_table(pa.table({"id": [9]}), tmp_path / "sink" / "orphan.parquet")
    with pytest.raises(PathError, match="stream's output"):
        parquet_batches(tmp_path / "sink")
    spark_write_tfrecord(spark.read.parquet(str(tmp_path / "sink")), tmp_path / "out")
    assert sorted(column(tmp_path / "out", "id")) == [0, 1, 2]


def test_a_folder_that_is_merely_named_metadata_is_no_table(tmp_path):
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "notes.json").touch()
    assert column(write_records(tmp_path / "data" / "part", [example(x=[1])])) == [1]


def test_a_flipped_bit_in_sparks_parquet_is_an_error_from_every_reader(spark, tmp_path):
    table = spark.range(0, 1000, 1, 1).selectExpr("id + 0.5D AS x", "string(id) AS key")
    table.write.option("compression", "none").parquet(str(folder := tmp_path / "in"))
    (file,) = folder.glob("*.parquet")
    content = bytearray(file.read_bytes())
    content[content.index(np.float64(500.5).tobytes()) + 5] ^= 1
    file.write_bytes(content)
    for sidecar in folder.glob(".*.crc"):  # Only Hadoop's local file system has these.
        sidecar.unlink()
    stored, labels = spark.read.parquet(str(folder)), {"path": [str(file)]}
    for read in (
        lambda: list(parquet_batches(folder)),
        lambda: list(parquet_batches(labels, file_column="path", file_values="x")),
        lambda: batch_predict(folder, scaling(tmp_path / "model", 2), tmp_path / "results"),
        lambda: spark_write_tfrecord(stored, tmp_path / "out"),
        lambda: spark_write_tfrecord(stored.filter("key != '7'"), tmp_path / "out"),
    ):
        with pytest.raises(Exception, match=f"{file.name} as Parquet.*checksum"):
            read()
    assert "checksum" in run("convert", folder, tmp_path / "out", code=1)
