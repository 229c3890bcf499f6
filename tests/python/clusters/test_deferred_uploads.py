"""Large shards, which S3 takes under their final names and shows only at the commit."""

import numpy as np
import pyarrow as pa
import pytest

import sparktfrecord as stf
from proxy import ANSWER_LOST, proxy_to
from sparktfrecord.errors import PathError
from sparktfrecord.files.stores.uploads import PART_BYTES
from sparktfrecord.files.uris import Resolver
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import write_options

ROWS = 20
TABLE = pa.table({"id": np.arange(ROWS), "blob": [bytes([id]) * 2**20 for id in range(ROWS)]})


@pytest.fixture
def proxy(s3, use):
    with proxy_to(s3.port) as proxy:
        use(s3.at(proxy.port))
        yield proxy


def overwriting(path):
    unset = dict.fromkeys(["compression", "partition_by", "max_records_per_file"])
    usual = {"record_type": "Example", "doubles": "check", "vectors": "dense", **unset}
    return Write(Resolver().one(path), write_options(TABLE.schema, mode="overwrite", **usual))


def shard_copies(proxy):
    copies = [one.path for one in proxy.requests if "x-amz-copy-source" in one.headers]
    return [path for path in copies if path.endswith(".tfrecord")]


def open_uploads(proxy):
    """Count them from the requests, since MinIO lists uploads only by their whole key."""
    begun = [one for one in proxy.requests if one.path.endswith("?uploads")]
    ends = [one for one in proxy.requests if "uploadId" in one.path and one.method != "PUT"]
    return len(begun) - len({one.path for one in ends})


@pytest.mark.parametrize("records", [None, 9, 1])
def test_only_small_shards_are_copied_and_all_keep_their_order(records, s3, proxy):
    stf.write_tfrecord(TABLE, path := s3.new_path(), max_records_per_file=records)
    assert stf.read_tfrecord(path).equals(TABLE)
    assert len(shard_copies(proxy)) == {None: 0, 9: 1, 1: ROWS}[records]
    assert open_uploads(proxy) == 0


@pytest.mark.parametrize("size", [PART_BYTES, PART_BYTES + 1])
def test_a_file_at_the_limit_of_one_request_is_moved_whole(size, s3, proxy):
    folder = Resolver().one(s3.new_path())
    with (folder / "staged").create(folder / "final") as file:
        file.write(bytes(size))
    assert not (folder / "final").exists()
    (folder / folder.store.staged_path("staged", size)).move_to(folder / "final")
    assert [(one.base_name, one.size) for one in folder.entries()] == [("final", size)]


def test_a_completion_whose_answer_is_lost_counts(s3, proxy):
    answers = iter([ANSWER_LOST, (404, "NoSuchUpload")])
    proxy.fault = lambda one: (
        next(answers) if one.method == "POST" and "uploadId" in one.path else None
    )
    stf.write_tfrecord(TABLE, path := s3.new_path())
    assert next(answers, None) is None and stf.read_tfrecord(path).equals(TABLE)


def test_a_completion_that_fails_leaves_the_old_rows_and_no_upload(s3, proxy):
    stf.write_tfrecord({"id": [7]}, path := s3.new_path())

    def refuse(one):
        is_second = one.method == "POST" and "000001.tfrecord?uploadId" in one.path
        return (403, "AccessDenied") if is_second else None

    proxy.fault = refuse
    with pytest.raises(PathError, match="AccessDenied"):
        stf.write_tfrecord(TABLE, path, mode="overwrite", max_records_per_file=10)
    assert stf.read_tfrecord(path).to_pydict() == {"id": [7]}
    assert len([one for one in Resolver().one(path).names() if one.startswith("part-")]) == 1
    assert [one for one in proxy.requests if one.method == "DELETE" and "uploadId" in one.path]


def test_the_next_write_frees_the_uploads_of_one_that_stopped(s3, proxy):
    path = s3.new_path()
    stalled = overwriting(path)
    stalled.transaction.begin()
    tasks = [stalled.stage(TABLE.to_batches(), task=0)]
    assert open_uploads(proxy) == 1
    stf.write_tfrecord({"id": [7]}, path, mode="overwrite")
    assert open_uploads(proxy) == 0
    with pytest.raises(PathError, match="nothing was published"):
        stalled.publish_tasks(tasks)
    assert stf.read_tfrecord(path).to_pydict() == {"id": [7]}


def test_of_two_attempts_at_a_task_only_the_reported_one_is_published(s3, proxy):
    write = overwriting(path := s3.new_path())
    with write.transaction:
        kept = write.stage(TABLE[:10].to_batches(), task=0)
        write.stage(TABLE[10:].to_batches(), task=0)
        write.publish_tasks([kept])
    assert stf.read_tfrecord(path).equals(TABLE[:10]) and open_uploads(proxy) == 0


@pytest.mark.parametrize("way", ["computed", "parquet", "format"])
def test_spark_s_tasks_name_their_shards_in_order(way, s3, proxy, session_with, tmp_path):
    spark, path = session_with(s3.at(proxy.port).settings), s3.new_path()
    table = spark.range(0, 30_000, 1, 3).selectExpr("id", "repeat('x', 1000) AS text")
    if way == "parquet":
        table.coalesce(1).write.parquet(str(tmp_path / "rows"))
        table = spark.read.parquet(str(tmp_path / "rows"))
    if way == "format":
        stf.spark_register_tfrecord(spark)
        table.write.format("tfrecord").mode("append").save(path)
    else:
        stf.spark_write_tfrecord(table, path)
    assert stf.read_tfrecord(path, columns="id")["id"].to_pylist() == list(range(30_000))
    assert not shard_copies(proxy) and open_uploads(proxy) == 0
