"""Separate executor processes, whose Python does not have this package."""

import time
import uuid
from pathlib import Path

import pytest

from oracle import column
from sparktfrecord import spark_read_tfrecord, spark_write_tfrecord
from sparktfrecord.errors import PathError, PathExistsError
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.session import prepare


@pytest.fixture
def own_disks(cluster, tmp_path, monkeypatch):
    """A path that each process finds in its own working folder, as if on its own host."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("separate disks are simulated with Linux's /proc")
    monkeypatch.chdir(tmp_path)
    folders = set()
    while len(folders) < 2:
        folders |= set(
            cluster.sparkContext.range(4, numSlices=4).map(lambda _: Path.cwd()).collect()
        )
    name = uuid.uuid4().hex
    return f"/proc/self/cwd/{name}", [Path(folder, name) for folder in folders]


@pytest.mark.slow
def test_the_core_reaches_the_executors(cluster, tmp_path):
    spark_write_tfrecord(cluster.range(100), tmp_path)
    assert spark_read_tfrecord(cluster, tmp_path).count() == 100
    origin = (
        cluster.sparkContext.range(1).map(lambda _: __import__("sparktfrecord").__file__).first()
    )
    assert ".zip" in origin


@pytest.mark.slow
def test_disks_that_the_driver_cannot_see_fail_a_distributed_write(cluster, own_disks):
    with pytest.raises(PathError, match="task cannot see the folder"):
        spark_write_tfrecord(cluster.range(100), own_disks[0])


@pytest.mark.slow
def test_with_local_writes_each_host_keeps_its_own_shards(cluster, own_disks):
    path, disks = own_disks

    def write(start, mode):
        table = cluster.range(start, start + 80, 1, 8)
        spark_write_tfrecord(table, path, write_locality="local", mode=mode)
        return sorted(value for disk in disks for value in column(disk, "id"))

    assert write(0, "error") == write(80, "ignore") == list(range(80))
    with pytest.raises(PathExistsError):
        write(80, "error")
    assert write(80, "append") == list(range(160))
    spark_write_tfrecord(cluster.range(0, 1, 1, 1), path, write_locality="local", mode="overwrite")
    assert [value for disk in disks for value in column(disk, "id")] == [0]
    assert {file.suffix for disk in disks for file in disk.iterdir()} == {"", ".json", ".tfrecord"}


@pytest.mark.slow
def test_a_new_executor_compiles_nothing(spark_on, tmp_path):
    from sparktfrecord.codec.kernels.cache import cache_folder

    settings = {
        "spark.executor.memory": "1g",
        "spark.executorEnv.XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    spark = spark_on("local-cluster[1,1,1536]", **settings)
    prepare(spark)
    deadline = time.monotonic() + 120
    while not any("_kernels_" in name for name in spark.sparkContext._python_includes):
        assert time.monotonic() < deadline, "the driver has not sent its kernels"
        time.sleep(0.2)
    spark_write_tfrecord(spark.range(9).selectExpr("id", "id / 2 AS x"), tmp_path / "data")

    def compiles(_):
        from sparktfrecord.codec.kernels import encode

        return [len(one) for one in encode.write_examples.stats[1:]]

    assert SparkWorkers(spark, "", False).map(compiles, [0]) == [[1, 0]]
    assert list((tmp_path / "cache").rglob(cache_folder().name))
