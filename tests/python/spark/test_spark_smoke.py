"""Write, read and predict in a few lines that every supported Spark runs."""

import datetime
import threading

import pytest
from pyspark.ml.linalg import Vectors

from models import scaling
from oracle import run_python
from sparktfrecord import (
    spark_read_tfrecord,
    spark_tf_predict,
    spark_write_tfrecord,
    tfrecord_sitrep,
    write_tfrecord,
)
from sparktfrecord.errors import DataLossError
from sparktfrecord.tfrecord.write import Write


def test_write_read_and_predict(spark, tmp_path):
    at = datetime.datetime(2024, 1, 1, 12)
    rows = [
        (1.0, "a", [[1], []], Vectors.dense(1, 2), at, {"k": 1}),
        (2.0, None, None, Vectors.sparse(2, [1], [5]), at, {}),
    ]
    table = spark.createDataFrame(rows, ["x", "a.b", "grid", "v", "at", "map"])
    table.write.parquet(str(tmp_path / "parquet"))
    stored = spark.read.parquet(str(tmp_path / "parquet"))
    for source in (table, stored, stored.filter("x > 0")):
        spark_write_tfrecord(source, tmp_path / "data", mode="overwrite")
        found = spark_read_tfrecord(spark, tmp_path / "data")
        assert sorted(map(tuple, found.collect())) == rows
    scored = spark_tf_predict(found, scaling(tmp_path / "model", 2))
    assert sorted(map(tuple, scored.collect())) == [(*row, 2 * row[0]) for row in rows]
    with pytest.raises(DataLossError, match="null inside"):
        spark_write_tfrecord(spark.sql("SELECT array(1, NULL) AS x"), tmp_path / "bad")


def test_the_report_covers_executors_and_says_what_to_do(spark, monkeypatch, tmp_path):
    checks = {check.name: check for check in tfrecord_sitrep(spark).checks}
    assert (checks["Spark"].found, checks["Executor numba"].remedy) == (spark.version, "")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "[!!] Java: not found\n     For the Spark functions, install Java" in str(
        tfrecord_sitrep()
    )


@pytest.mark.parametrize(
    ("module", "use", "extra"),
    [
        ("pyspark", "sparktfrecord.spark_write_tfrecord", "spark"),
        ("tensorflow", "sparktfrecord.tfrecord_dataset", "tensorflow"),
        ("tensorflow", "sparktfrecord.tfrecord_batches(sys.argv[1])", "tensorflow"),
        ("torch", "sparktfrecord.tfrecord_batches(sys.argv[1], output='torch')", "torch"),
        ("apache_beam", "import sparktfrecord.beam", "beam"),
        ("datasketches", "sparktfrecord.tfrecord_stats(sys.argv[1])", "statistics"),
    ],
)
def test_a_missing_extra_is_named(module, use, extra, tmp_path):
    write_tfrecord({"x": [1]}, tmp_path)
    result = run_python(
        f"import sys, sparktfrecord; sys.modules['{module}'] = None; {use}", tmp_path, check=False
    )
    assert f'It comes with the "{extra}" extra' in result.stderr


def test_a_plan_is_learnt_without_the_library_of_statistics(tmp_path):
    write_tfrecord({"x": [1.0, None, 3.0]}, tmp_path)
    result = run_python(
        "import sys, sparktfrecord; sys.modules['datasketches'] = None\n"
        "options = dict(impute='median', normalize=True, shuffle=False, output='numpy')\n"
        "print(next(iter(sparktfrecord.tfrecord_batches(sys.argv[1], **options)))['x'][1])",
        tmp_path,
    )
    assert float(result.stdout) == 0


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_table_is_broadcast_only_if_it_is_small(compression, spark, tmp_path):
    def is_broadcast(rows):
        table = {"id": range(rows), "text": ["x" * 100_000 if rows > 3 else "x"] * rows}
        write_tfrecord(table, tmp_path, mode="overwrite", compression=compression)
        stored = spark_read_tfrecord(spark, tmp_path)
        assert stored.count() == rows
        joined = spark.range(10**12).join(stored, "id")
        return "Broadcast" in joined._jdf.queryExecution().executedPlan().toString()

    assert is_broadcast(3)
    assert not is_broadcast(150)


def test_a_write_sizes_its_batches_where_no_other_thread_can_see(spark, tmp_path, monkeypatch):
    session, seen, is_done = spark.newSession(), set(), threading.Event()
    names = [f"spark.sql.execution.arrow.max{unit}PerBatch" for unit in ("Records", "Bytes")]

    def watch():
        while not is_done.wait(0.02):
            seen.update(session.conf.get(name, None) for name in names)

    class Measuring(Write):
        def stage(self, batches, task):
            raise DataLossError(f"{max(batch.num_rows for batch in batches)} rows")

    monkeypatch.setattr("sparktfrecord.spark.write.Write", Measuring)
    table = session.range(0, 20_000, 1, 1).selectExpr("binary(repeat('x', 5000)) AS x")
    (watcher := threading.Thread(target=watch)).start()
    try:
        with pytest.raises(DataLossError, match=r"^\d{3} rows"):
            spark_write_tfrecord(table, tmp_path)
    finally:
        is_done.set()
        watcher.join()
    assert seen == {None}
