"""One suite of reads, save modes and kills, which every store must pass."""

import gzip
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import doomed
import sparktfrecord as stf
from oracle import column, examples
from sparktfrecord.errors import PathError, PathExistsError, RecordError
from sparktfrecord.files.uris import Resolver
from trial import NEW_FILE, OLD_FILE, PARTITIONS, Trial


@pytest.fixture
def path(server, use):
    use(server)
    return server.new_path()


def at(path):
    return Resolver().one(path)


def put(path, content):
    at(path).parent.make_folder()
    at(path).write_bytes(content)


def wide(rows):
    """About 1 kB a row, and no two rows alike."""
    noise = np.random.default_rng(0).bytes(1000 * rows)
    blobs = [noise[start : start + 1000] for start in range(0, len(noise), 1000)]
    return pa.table({"id": np.arange(rows), "blob": blobs})


def test_every_save_mode(path):
    stf.write_tfrecord({"x": [1, 2], "k": ["a", "b"]}, path, partition_by="k")
    with pytest.raises(PathExistsError):
        stf.write_tfrecord({"x": [0]}, path)
    stf.write_tfrecord({"x": [0]}, path, mode="ignore")
    for _ in range(2):
        options = {"mode": "append", "partition_by": "k", "write_id": ("job", 1)}
        stf.write_tfrecord({"x": [3], "k": ["b"]}, path, compression="gzip", **options)
    assert column(path) == [1, 2, 3]
    stf.write_tfrecord({"x": [4], "k": ["b"]}, path, mode=PARTITIONS, partition_by="k")
    assert column(path) == [1, 4]
    stf.write_tfrecord({"x": [5]}, path, mode="overwrite")
    assert column(path) == [5]
    assert len(at(path).entries()) == 2


def test_names_with_punctuation(path):
    values = ["a b", "a/b", "50%", "%20", "é", "a+b", "x=y", "a#b?c", "10:00", "[1]", None]
    stf.write_tfrecord({"x": range(len(values)), "k": values}, f"{path}/a b+%41é", partition_by="k")
    assert stf.read_tfrecord(f"{path}/a b+%41é").sort_by("x")["k"].to_pylist() == values
    assert column(f"{path}/*/k=a b/part-*") == [0]


@pytest.mark.parametrize("name", ["folder", "one.tfrecord", "one.tfrecord.gz"])
def test_files_of_many_parts_come_back_whole(name, path, tmp_path):
    table, path = wide(30_000), f"{path}/{name}"
    stf.write_tfrecord(table, path)
    assert stf.read_tfrecord(path).equals(table)
    options = {"features": "id", "shuffle": True, "output": "numpy"}
    shuffled = np.concatenate([one["id"] for one in stf.tfrecord_batches(path, 4096, **options)])
    assert shuffled.tolist() != sorted(shuffled.tolist()) == list(range(len(table)))
    if name == "one.tfrecord":
        (tmp_path / name).write_bytes(at(path).read_bytes())
        assert len(examples(tmp_path / name)) == len(table)
        with pytest.raises(PathExistsError):
            stf.write_tfrecord(table, path)
        stf.write_tfrecord(table.slice(5), path, mode="overwrite")
        assert stf.read_tfrecord(path).equals(table.slice(5))


def test_other_tools_files(path, tmp_path):
    stf.write_tfrecord({"x": [1, 2]}, tmp_path / "a.tfrecord")
    records = (tmp_path / "a.tfrecord").read_bytes()
    for name, content in {"a": records, "b.gz": gzip.compress(records), "empty": b""}.items():
        put(f"{path}/records/{name}", content)
    assert column(f"{path}/records") == [1, 2, 1, 2]
    put(f"{path}/records/a", records[:-1])
    with pytest.raises(RecordError, match="records/a"):
        stf.read_tfrecord(f"{path}/records")

    pq.write_table(wide(5000), tmp_path / "t.parquet", row_group_size=1000)
    put(f"{path}/t.parquet", (tmp_path / "t.parquet").read_bytes())
    put(f"{path}/t.csv.gz", gzip.compress("\n".join(["id", *map(str, range(5000))]).encode()))
    for name in ("t.parquet", "t.csv.gz"):
        target = f"{path}/from-{name[2:5]}"
        command = [sys.executable, "-m", "sparktfrecord", "convert", f"{path}/{name}", target]
        subprocess.run(command, check=True, timeout=120)
        assert column(target, "id") == list(range(5000))


def test_what_is_missing_is_named(path):
    with pytest.raises(PathError, match=f"{path} does not exist"):
        stf.read_tfrecord(path)
    stf.write_tfrecord({"x": [1, 2]}, path, max_records_per_file=1)
    shard = at(path) / at(path).entries()[-1].base_name
    shard.delete()
    with pytest.raises(stf.TFRecordError, match=shard.name):
        stf.read_tfrecord(path)


@pytest.mark.parametrize("name", ["folder", "one.tfrecord"])
def test_of_two_writes_that_create_one_path_one_fails(name, path):
    def write(target, value):
        try:
            stf.write_tfrecord({"x": [value]}, target)
        except PathError:
            return None
        return value

    for attempt in range(3):
        target = f"{path}/{attempt}/{name}"
        with ThreadPoolExecutor(2) as pool:
            written = [one for one in pool.map(write, [target] * 2, (1, 2)) if one]
        assert len(written) == 1 and column(target) == written


@pytest.mark.parametrize("size", [10, 9 << 20])
def test_a_name_that_is_taken_is_not_taken_again(size, path):
    put(f"{path}/taken", b"first")
    put(f"{path}/new", bytes(size))
    assert not at(f"{path}/new").move_to_new(at(f"{path}/taken"))
    assert at(f"{path}/taken").read_bytes() == b"first"
    assert at(f"{path}/new").move_to_new(at(f"{path}/free"))
    assert at(f"{path}/free").info().size == size


def test_workers_that_fork_after_a_read_can_read(path):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    stf.write_tfrecord({"id": range(1000)}, path, max_records_per_file=250)
    batches = stf.tfrecord_batches(path, 100, output="torch")
    loader = torch.utils.data.DataLoader(
        batches, batch_size=None, num_workers=2, timeout=30, multiprocessing_context="fork"
    )
    assert sorted(torch.cat([one["id"] for one in loader]).tolist()) == list(range(1000))


def test_models_and_results(path):
    import keras

    stf.write_tfrecord({"x": [1.0, 2.0], "key": [7, 8]}, f"{path}/rows")
    batches = stf.tfrecord_batches(f"{path}/rows", features="x")
    inputs = stf.keras_inputs(batches)
    stf.export_model(keras.Model(inputs, {"y": inputs["x"] * 2}), f"{path}/model", batches)
    for _ in range(2):
        done = stf.batch_predict(f"{path}/rows", f"{path}/model", f"{path}/out", key_columns="key")
    (results,) = done.result_files
    rows = map(json.loads, at(results).read_bytes().splitlines())
    assert [(row["key"], np.ravel(row["y"])[0]) for row in rows] == [(7, 2), (8, 4)]


def test_spark_finds_the_store_by_hadoops_settings(server, session_with):
    spark, path = session_with(server.settings), server.new_path()
    table = spark.range(0, 100, 1, 2).selectExpr("id", "id % 2 AS part")
    stf.spark_write_tfrecord(table, path, partition_by="part")
    stf.spark_register_tfrecord(spark)
    table.write.format("tfrecord").option("partitionBy", "part").mode("append").save(path)
    assert stf.spark_read_tfrecord(spark, path).where("part = 1").count() == 100
    spark.conf.set("fs.defaultFS", server.root)
    assert stf.spark_read_tfrecord(spark, path.removeprefix(server.root)).count() == 200
    batches = stf.spark_batches(table, 100, "id", cache_dir=f"{path}-cache", output="numpy")
    assert [len(one["id"]) for one in batches] == [100]


def test_r_writes_and_reads(path):
    script = """library(sparktfrecord); path <- commandArgs(TRUE)
        write_tfrecord(data.frame(x = 1:3), path); stopifnot(sum(read_tfrecord(path)$x) == 6)"""
    done = subprocess.run(["Rscript", "-e", script, path], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    "mode",
    [
        "overwrite",
        *(
            pytest.param(mode, marks=pytest.mark.long)
            for mode in ("error", "ignore", "append", PARTITIONS, NEW_FILE, OLD_FILE)
        ),
    ],
)
def test_a_writer_is_killed_before_each_change_to_the_store(mode, server, use, monkeypatch):
    use(server)
    monkeypatch.setattr("sparktfrecord.tfrecord.transaction.LEASE_SECONDS", 0.2)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["doomed"])
    outcomes = []
    for step in itertools.count(1):
        trial = Trial(server.new_path(), mode)
        arguments = (server.environment, trial.path, mode, step)
        writer = processes.Process(target=doomed.write, args=arguments)
        with trial.watched():
            writer.start()
            writer.join(120)
        if writer.exitcode == 0:
            break
        assert writer.exitcode == -signal.SIGKILL
        outcomes.append(trial.check())
    assert outcomes == ["old"] * outcomes.index("new") + ["new"] * outcomes.count("new")
    assert outcomes.count("old") > 5
