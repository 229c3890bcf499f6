"""`spark_write_tfrecord()` on real Spark."""

import datetime
import os
import signal
import threading
import time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sql

from oracle import column, comparable, examples, payloads, shards
from random_tables import Generator, stored_rows
from sparktfrecord import (
    read_tfrecord,
    spark_read_tfrecord,
    spark_write_tfrecord,
    tfrecord_info,
    write_tfrecord,
)
from sparktfrecord.errors import (
    DataLossError,
    PathExistsError,
    SchemaError,
    SetupError,
    SparkJobError,
)
from sparktfrecord.spark import write as write_module
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.versions import check_spark_version


@pytest.fixture
def both_paths(tmp_path, monkeypatch):
    """Write as users do and through Spark's rows. Return whether Parquet was read directly."""
    through_spark, calls = write_module._stage_through_spark, []
    monkeypatch.setattr(
        write_module,
        "_stage_through_spark",
        lambda *given: calls.append(1) or through_spark(*given),
    )

    def compare(table, **options):
        calls.clear()
        spark_write_tfrecord(table, tmp_path / "chosen", mode="overwrite", **options)
        was_direct = not calls
        with monkeypatch.context() as patch:
            patch.setattr(write_module, "parquet_scan", lambda table: None)
            spark_write_tfrecord(table, tmp_path / "rows", mode="overwrite", **options)
        assert sorted(payloads(tmp_path / "chosen")) == sorted(payloads(tmp_path / "rows"))
        assert read_tfrecord(tmp_path / "chosen").schema == read_tfrecord(tmp_path / "rows").schema
        return was_direct

    return compare


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_a_random_table_gives_the_same_records_on_every_path(seed, spark, both_paths, tmp_path):
    table, exact = Generator(seed, for_spark=True).table(), seed % 2 == 0
    options = {
        "doubles": "exact" if exact else "check",
        "record_type": ["Example", "SequenceExample"][seed % 3 % 2],
    }
    write_tfrecord(table, tmp_path / "local", **options)
    spark_read_tfrecord(spark, tmp_path / "local").write.parquet(str(tmp_path / "parquet"))
    was_direct = both_paths(spark.read.parquet(str(tmp_path / "parquet")), **options)
    nested = str([one for one in table.schema.types if pa.types.is_nested(one)])
    assert was_direct == ("date" not in nested and "timestamp" not in nested)
    assert payloads(tmp_path / "chosen") == payloads(tmp_path / "local")
    found = read_tfrecord(tmp_path / "rows")
    assert found.schema == table.schema
    assert comparable(stored_rows(found, True)) == comparable(stored_rows(table, exact))


def test_parquet_is_read_directly_only_where_spark_would_give_the_same(spark, both_paths, tmp_path):
    folder = tmp_path / "in put%20"
    for key in (1, 2):
        (folder / f"k={key}").mkdir(parents=True)
        table = pa.table({"Id": [key, 5], "a.b": ["x", None], "a": [{"b": 1}, None]})
        pq.write_table(table, folder / f"k={key}" / "part.parquet", row_group_size=1)
    table = spark.read.parquet(str(folder))
    assert both_paths(table.drop("k"))
    assert both_paths(table.select(sql.col("`a.b`").alias("renamed"), "a"))
    assert both_paths(table)
    assert both_paths(table.filter("Id > 1 AND k = 2"))
    assert not both_paths(table.select("Id").filter("Id > 1"))
    assert not both_paths(table.orderBy("Id"))
    assert not both_paths(table.select("a.b"))
    assert not both_paths(spark.read.schema("id long").parquet(str(folder)).drop("k"))
    assert not both_paths(spark.read.schema("Id long, absent int").parquet(str(folder)).drop("k"))

    cached = table.drop("k").cache()
    cached.count()
    pq.write_table(pa.table({"Id": [9]}), folder / "k=2" / "part.parquet")
    assert not both_paths(cached)
    assert sorted(column(tmp_path / "chosen", "Id")) == [1, 2, 5, 5]
    assert cached.storageLevel.useMemory
    cached.unpersist()
    assert not both_paths(spark.read.option("mergeSchema", True).parquet(str(folder)))
    assert not both_paths(spark.read.option("mergeSchema", True).parquet(str(folder)).drop("k"))


@pytest.mark.parametrize("stored_as", ["INT96", "TIMESTAMP_MICROS"])
@pytest.mark.parametrize(("year", "is_direct"), [(2020, True), (1500, False)])
def test_old_calendars_are_left_to_spark(stored_as, year, is_direct, spark, both_paths, tmp_path):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    session.conf.set("spark.sql.parquet.outputTimestampType", stored_as)
    for kind in ("datetime", "int96"):
        session.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", "LEGACY")
    query = f"SELECT DATE '{year}-01-01' AS day, TIMESTAMP '{year}-01-01 00:00:00.000001Z' AS at"
    session.sql(query).write.parquet(str(tmp_path / "parquet"))
    assert both_paths(session.read.parquet(str(tmp_path / "parquet"))) == is_direct
    assert read_tfrecord(tmp_path / "chosen").to_pylist() == [
        {
            "day": datetime.date(year, 1, 1),
            "at": datetime.datetime(year, 1, 1, 0, 0, 0, 1, datetime.UTC),
        }
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "condition", ["true", "id % 10 != 0", "id % 9973 = 1", "id > 150000", "id < 0", "rand(1) < 0.5"]
)
def test_spark_filters_and_derives_while_other_columns_are_read_directly(
    condition, spark, both_paths, tmp_path
):
    (tmp_path / "in").mkdir()
    for index, ids in enumerate(np.split(np.arange(200_000), [120_000, 199_990])):
        columns = {"id": ids, "text": ids.astype(str), "pair": list(np.stack([ids, -ids], 1))}
        pq.write_table(pa.table(columns), tmp_path / "in" / str(index), row_group_size=50_000)
    session = spark.newSession()
    session.conf.set("spark.sql.files.maxPartitionBytes", "1m")
    session.read.parquet(str(tmp_path / "in")).createOrReplaceTempView("stored")
    query = "SELECT pair, upper(text) AS upper, text, id * 2 AS id, text AS again FROM stored"
    assert both_paths(session.sql(query).filter(condition))


# Each query, and whether the columns of `facts` can be read directly.
JOINS = {
    "SELECT * FROM facts JOIN once USING (key)": True,
    "SELECT * FROM once JOIN facts USING (key)": True,
    "SELECT * FROM facts LEFT JOIN uneven USING (key)": True,
    "SELECT * FROM uneven RIGHT JOIN facts USING (key)": True,
    "SELECT * FROM facts LEFT SEMI JOIN uneven USING (key)": True,
    "SELECT * FROM facts LEFT ANTI JOIN uneven USING (key)": True,
    "SELECT * FROM facts JOIN uneven USING (key) LEFT JOIN once USING (key) WHERE id > copy": True,
    "SELECT * FROM facts JOIN (SELECT key, avg(id) AS m FROM facts GROUP BY 1) USING (key)": True,
    "SELECT * FROM facts JOIN (SELECT id AS part, text AS far FROM few) USING (part)": True,
    "SELECT * FROM facts JOIN (SELECT id AS part FROM few WHERE text < '1') USING (part)": True,
    "SELECT a.text AS pair, b.text, a.pair AS id FROM facts a JOIN few b ON a.key = b.id": True,
    "SELECT * FROM (SELECT key, -id AS id, text AS a FROM facts) JOIN once USING (key)": True,
    "SELECT /*+ BROADCAST(b) */ a.text, b.pair FROM facts a JOIN facts b ON a.id = b.id + 1": True,
    "SELECT /*+ BROADCAST(many) */ * FROM facts JOIN many USING (key) WHERE id < 9": False,
    "SELECT * FROM once LEFT JOIN facts USING (key)": False,
    "SELECT * FROM facts FULL JOIN uneven USING (key)": False,
    "SELECT /*+ MERGE(once) */ * FROM facts JOIN once USING (key)": False,
    "SELECT /*+ BROADCAST(facts) */ * FROM facts JOIN once USING (key)": False,
    "SELECT * FROM cached JOIN once USING (key)": False,
}


@pytest.mark.slow
def test_a_broadcast_join_reads_its_large_side_directly(spark, both_paths, tmp_path):
    session, ids = spark.newSession(), np.arange(30_000)
    columns = {"id": ids, "text": ids.astype(str), "pair": list(np.stack([ids, -ids], 1))}
    facts = pa.table(columns | {"key": pa.array(ids % 7, mask=ids % 11 == 0), "part": ids % 2})
    pq.write_to_dataset(facts, tmp_path / "facts", ["part"], row_group_size=4000)
    pq.write_table(facts[:5], tmp_path / "few")
    pq.write_table(facts[:5000], tmp_path / "cached")
    for name in ("facts", "few", "cached"):
        session.read.parquet(str(tmp_path / name)).createOrReplaceTempView(name)
    session.catalog.cacheTable("cached")
    session.sql("SELECT id AS key, id * 2 AS twice FROM range(2, 9)").createTempView("once")
    session.sql("SELECT 1 AS key, id AS copy FROM range(9000)").createTempView("many")
    # Keys with two matches, none and one follow each other.
    pairs = "VALUES (0, 1), (0, 2), (2, 3), (9, 4), (NULL, 5) AS pairs(key, copy)"
    session.sql(f"SELECT * FROM {pairs}").createTempView("uneven")
    for query, is_direct in JOINS.items():
        assert both_paths(session.sql(query)) == is_direct, query
    session.catalog.clearCache()


def test_a_large_parquet_file_is_shared_among_tasks(spark, both_paths, tmp_path):
    blobs = [os.urandom(100_000) for _ in range(700)]
    pq.write_table(pa.table({"x": blobs}), tmp_path / "one.parquet", row_group_size=30)
    assert both_paths(spark.read.parquet(str(tmp_path / "one.parquet")))
    assert len(shards(tmp_path / "chosen")) == 2
    assert column(tmp_path / "chosen") == blobs


def test_what_the_connectors_change_or_reject_is_written_right(spark, tmp_path):
    rows = [
        (Decimal("12.34"), True, [[1, 2], [3]], Vectors.dense(1, 2), [7]),
        (None, None, None, Vectors.sparse(2, [1], [5]), []),
    ]
    spark_write_tfrecord(
        spark.createDataFrame(rows, ["price", "flag", "lists", "v", "one"]), tmp_path
    )
    assert examples(tmp_path) == [
        {
            "price": [pytest.approx(12.34)],
            "flag": [1],
            "lists": [1, 2, 3],
            "lists/row_lengths_1": [2, 1],
            "v": [1, 2],
            "one": [7],
        },
        {"v": [0, 5], "one": []},
    ]


@pytest.mark.parametrize("write_locality", ["distributed", "local"])
def test_save_modes(write_locality, spark, tmp_path):
    def write(start, mode):
        spark_write_tfrecord(
            spark.range(start, start + 3), tmp_path, "Example", write_locality, mode
        )
        return column(tmp_path, "id")

    assert write(0, None) == write(3, "ignore") == [0, 1, 2]
    with pytest.raises(PathExistsError):
        write(3, "error")
    assert write(3, "append") == [0, 1, 2, 3, 4, 5]
    assert write(6, "overwrite") == [6, 7, 8]


def test_partitions_file_sizes_and_compression(spark, tmp_path):
    table = spark.range(0, 12, 1, 2).withColumn("k", sql.col("id") % 2)
    spark_write_tfrecord(
        table, tmp_path, partition_by="k", max_records_per_file=2, compression="gzip"
    )
    assert sorted(len(payloads(file, "GZIP")) for file in shards(tmp_path / "k=1")) == [1, 1, 2, 2]
    assert read_tfrecord(tmp_path).sort_by("id") == table.toArrow().cast(
        read_tfrecord(tmp_path).schema
    )


def test_an_empty_table_gives_a_typed_empty_data_set(spark, tmp_path):
    table = spark.sql("SELECT 1 AS x, array(true) AS y").limit(0)
    spark_write_tfrecord(table, tmp_path)
    assert payloads(tmp_path) == []
    assert spark_read_tfrecord(spark, tmp_path).dtypes == table.dtypes


def test_a_table_can_be_read_from_and_written_to_one_path(spark, tmp_path):
    spark_write_tfrecord(spark.range(4), tmp_path)
    table = spark_read_tfrecord(spark, tmp_path).selectExpr("id + 1 AS id")
    spark_write_tfrecord(table, tmp_path, mode="overwrite")
    assert column(tmp_path, "id") == [1, 2, 3, 4]


def test_whole_numbers_are_judged_over_all_tasks(spark, tmp_path):
    table = spark.range(0, 2, 1, 2)
    with pytest.raises(DataLossError, match="123456789 would become 123456792"):
        spark_write_tfrecord(table.selectExpr("123456789D + id AS x"), tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(DataLossError, match="varies too little"):
        spark_write_tfrecord(table.selectExpr("123456789.5D + id AS x"), tmp_path / "out")
    spark_write_tfrecord(table.selectExpr("IF(id = 0, 123456789D, 0.1D) AS x"), tmp_path / "out")
    assert tfrecord_info(tmp_path / "out").records == 2


@pytest.mark.parametrize("expression", ["INTERVAL 1 DAY", "array(parse_json('1'))"])
def test_an_unsupported_column_is_refused_before_the_job(expression, spark, tmp_path):
    table = spark.range(1).selectExpr("raise_error('ran') IS NULL AS x", f"{expression} AS odd")
    with pytest.raises(SchemaError, match='Column "odd" has the type'):
        spark_write_tfrecord(table, tmp_path)


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("array(1, IF(id = 5, NULL, 2))", DataLossError, 'Column "x" has a null inside'),
        ("IF(id = 5, raise_error('no good'), 1)", SparkJobError, "no good"),
    ],
)
def test_a_failed_job_gives_a_short_error_and_keeps_the_old_data(
    expression, error, message, spark, tmp_path
):
    write_tfrecord({"x": [1]}, tmp_path)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(error, match=message) as caught:
        spark_write_tfrecord(
            spark.range(6).selectExpr(f"{expression} AS x"), tmp_path, mode="overwrite"
        )
    assert len(str(caught.value)) < 300
    assert sorted(tmp_path.iterdir()) == before


def test_a_retried_task_writes_its_rows_once(spark, tmp_path):
    def die_late(batches):
        from pyspark import TaskContext

        yield from batches
        if TaskContext.get().attemptNumber() == 0:
            time.sleep(1)
            os._exit(1)

    spark_write_tfrecord(spark.range(200_000).mapInArrow(die_late, "id long"), tmp_path)
    assert column(tmp_path, "id") == list(range(200_000))
    suffixes = sorted(file.suffix for file in tmp_path.iterdir())
    assert suffixes == ["", *[".index"] * 2, ".json", *[".tfrecord"] * 2]


def test_an_interrupt_cancels_the_job_and_cleans_up(spark, tmp_path, capsys, caplog, monkeypatch):
    stages = SparkWorkers._stages

    def slowly(workers, tag):
        """So that the interrupt comes while the JVM is asked for progress."""
        spark._jvm.Thread.sleep(2000)
        return stages(workers, tag)

    endless = spark.range(10**13).filter("hash(id) % 1000 = 0")
    spark_write_tfrecord(spark.range(2), tmp_path / "warm")
    monkeypatch.setattr(SparkWorkers, "_stages", slowly)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(3, signal.raise_signal, [signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            spark_write_tfrecord(endless, tmp_path / "out", progress=True)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert "Writing" in capsys.readouterr().err
    assert "while sending command" not in caplog.text
    assert spark.range(10).count() == 10
    assert not list(spark.sparkContext.statusTracker().getActiveJobsIds())
    assert [path.name for path in tmp_path.iterdir()] == ["warm"]


@pytest.mark.parametrize(
    ("prelude", "message"),
    [
        ("sys.path.insert(0, '{folder}')", 'lacks the module "numba"'),
        ("sys.version_info = (3, 11, *sys.version_info[2:])", "executors run Python 3.11"),
    ],
)
def test_a_wrong_python_on_executors_gets_one_message(
    prelude, message, spark, tmp_path, monkeypatch
):
    spark_write_tfrecord(spark.range(1), tmp_path / "warm")
    python = tmp_path / "python"
    (tmp_path / "numba.py").write_text("raise ModuleNotFoundError(\"No module named 'numba'\")")
    prelude = prelude.format(folder=tmp_path)
    daemon = f"import sys, pyspark.daemon; {prelude}; pyspark.daemon.manager()"
    python.write_text(f'#!/bin/sh\nexec python -c "{daemon}"\n')
    python.chmod(0o755)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", str(python))
    with pytest.raises(SetupError, match=f"{message}.*PYSPARK_PYTHON"):
        spark_write_tfrecord(spark.range(1), tmp_path / "out")


def test_an_unsupported_spark_is_named():
    with pytest.raises(SetupError, match=r"Spark 3\.4\.1 is not supported"):
        check_spark_version("3.4.1")


def as_spark_gives_it(table, path):
    spark_write_tfrecord(table, path, mode="overwrite")
    found = read_tfrecord(path).to_pylist()
    assert sorted(found, key=str) == sorted(table.select("*").toArrow().to_pylist(), key=str)
    return found


@pytest.mark.parametrize("stray", ["root.parquet", "_metadata", "k=1/_common_metadata"])
def test_a_file_that_spark_lists_but_does_not_scan_gives_no_rows(stray, spark, tmp_path):
    (tmp_path / "in" / "k=1").mkdir(parents=True)
    for name in ("k=1/part.parquet", stray):
        pq.write_table(pa.table({"text": [name]}), tmp_path / "in" / name)
    table = spark.read.parquet(str(tmp_path / "in")).select("text")
    assert as_spark_gives_it(table, tmp_path / "out") == [{"text": "k=1/part.parquet"}]


@pytest.mark.parametrize("in_file", ["day", "Day"])
def test_a_folders_value_wins_over_the_files_column(in_file, spark, tmp_path):
    (tmp_path / "in" / "day=1").mkdir(parents=True)
    stored = pa.table({in_file: pa.array([9], "int32"), "text": ["a"]})
    pq.write_table(stored, tmp_path / "in" / "day=1" / "part.parquet")
    table = spark.read.parquet(str(tmp_path / "in"))
    for chosen in (table, table.select(in_file)):
        assert next(iter(as_spark_gives_it(chosen, tmp_path / "out")[0].values())) == 1


def test_each_write_has_its_own_now(spark, tmp_path):
    pq.write_table(pa.table({"text": ["a"]}), tmp_path / "in")
    table = spark.read.parquet(str(tmp_path / "in")).selectExpr("text", "now() AS at")
    for _ in range(2):
        start = datetime.datetime.now(datetime.UTC)
        spark_write_tfrecord(table, tmp_path / "out", mode="overwrite")
        assert column(tmp_path / "out", "at")[0] >= start


def test_a_table_cached_after_one_write_gives_its_cached_rows_to_the_next(spark, tmp_path):
    pq.write_table(pa.table({"text": ["old"]}), tmp_path / "in")
    table = spark.read.parquet(str(tmp_path / "in"))
    spark_write_tfrecord(table, tmp_path / "out")
    table.cache().count()
    pq.write_table(pa.table({"text": ["new"]}), tmp_path / "in")
    assert as_spark_gives_it(table, tmp_path / "out") == [{"text": "old"}]
    table.unpersist()
