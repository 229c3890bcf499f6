"""The ways to name a place on HDFS, with Spark's own client as the judge."""

import pytest

import sparktfrecord as stf
from oracle import column
from sparktfrecord.errors import PathError


def names_in_spark(spark, uri):
    path = spark._jvm.org.apache.hadoop.fs.Path(uri)
    found = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()).listStatus(path)
    return {one.getPath().getName(): one.getPermission().toString() for one in found}


def test_a_uri_needs_no_authority(hdfs, name_nodes, use):
    use(hdfs)
    stf.write_tfrecord({"x": [1]}, "hdfs:///plain")
    for path in ("hdfs:/plain", f"{hdfs.root}/plain", f"hdfs://{name_nodes.active}/plain"):
        assert column(path) == [1]


@pytest.mark.parametrize("path", ["relative", "/absolute", "viewfs://view/data/linked"])
def test_files_are_where_spark_looks_for_them(path, hdfs, session_with):
    link = {"fs.viewfs.mounttable.view.link./data": f"{hdfs.root}/behind"}
    spark = session_with(hdfs.settings | link | {"fs.permissions.umask-mode": "027"})
    for _ in range(2):
        stf.spark_write_tfrecord(spark.range(0, 10, 1, 2), path, mode="overwrite")
    found = names_in_spark(spark, path)
    assert sum(name.startswith("part-") for name in found) == 2
    assert set(found.values()) == {"rw-r-----"}
    assert stf.spark_read_tfrecord(spark, path).count() == 10


def test_sparks_parquet_is_read(hdfs, session_with, use):
    use(hdfs)
    spark, path = session_with(hdfs.settings), hdfs.new_path()
    spark.range(100).write.parquet(f"{path}/parquet")
    stf.spark_write_tfrecord(spark.read.parquet(f"{path}/parquet"), f"{path}/records")
    assert sorted(column(f"{path}/records", "id")) == list(range(100))
    (batch,) = stf.parquet_batches(f"{path}/parquet", 100, output="numpy")
    assert batch["id"].tolist() == list(range(100))


def test_a_refusal_is_one_line(hdfs, use, monkeypatch):
    use(hdfs)
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    with pytest.raises(PathError, match=r"Permission denied: user=guest[^\n]*$"):
        stf.write_tfrecord({"x": [1]}, hdfs.new_path())
