"""`spark_tf_predict()`. Where models must travel, on separate executor processes."""

import os
from pathlib import Path

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
from pyspark import SparkFiles
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions

from models import own_prediction, saved, scaling, two_headed
from oracle import payloads
from sparktfrecord import batch_predict, spark_read_tfrecord, spark_tf_predict
from sparktfrecord.errors import ArgumentError, ModelError, SchemaError
from sparktfrecord.predict.runtime import MODELS_KEPT


def values(table, name="y"):
    return [row[name] for row in table.collect()]


def numbers(spark, count=3):
    return spark.range(count).selectExpr("double(id) AS x")


@pytest.fixture(params=["function", "mapping"])
def either_route(request, monkeypatch):
    """Before Spark 4.1 there are no Arrow functions, and the whole table is mapped."""
    if request.param == "mapping":
        monkeypatch.delattr(functions, "arrow_udf", raising=False)


def test_columns_arrays_and_vectors_fill_a_matrix(spark, either_route, tmp_path):
    model = saved(
        tmp_path,
        lambda m: {"y": m[:, ::-1], "sum": tf.reduce_sum(m, 1, True)},
        m=([None, 5], tf.float32),
    )
    rows = [
        (1, [2.0, 3.0], Vectors.dense(4, 5)),
        (None, [0.0, 0.0], Vectors.dense(0, 0)),
        (6, [7.0, 8.0], Vectors.sparse(2, [1], [9])),
    ]
    table = spark.createDataFrame(rows, ["a.b", "array", "vector"])
    scored = spark_tf_predict(table, model, ["a.b", "array", "vector"])
    assert scored.dtypes == [*table.dtypes, ("sum", "float"), ("y", "array<float>")]
    assert [tuple(row) for row in scored.collect()] == [
        (*rows[0], 15, [5, 4, 3, 2, 1]),
        (*rows[1], None, None),
        (*rows[2], 30, [9, 0, 8, 7, 6]),
    ]


def test_rows_stay_with_their_predictions(spark, either_route, tmp_path):
    model = saved(tmp_path, lambda x: {"y": tf.reduce_sum(x, 1)}, x=([7, None], tf.int64))
    table = spark.range(3000).selectExpr(
        "id", "IF(id % 11 = 0, NULL, array_repeat(id, int(id % 4) + 1)) AS x"
    )
    for row in spark_tf_predict(table, model).collect():
        assert row.y == (row.x and sum(row.x))


def test_types_and_shapes_come_from_the_signature(spark, tmp_path):
    def model(text, grid):
        return {
            "upper": tf.strings.upper(text),
            "raw_bytes": text,
            "turned": tf.transpose(grid, [0, 2, 1]),
            "big": grid[:, 0, 0] > 0,
        }

    folder = saved(tmp_path, model, text=([None], tf.string), grid=([None, 2, 2], tf.int32))
    table = spark.sql("SELECT 'a' AS Text, array(1L, 2L, 3L, 4L) AS flat, INTERVAL 1 DAY AS other")
    scored = spark_tf_predict(table, folder, {"grid": "flat"}, prefix="p_")
    assert scored.drop(*table.columns).first().asDict() == {
        "p_big": True,
        "p_raw_bytes": b"a",
        "p_turned": [[1, 3], [2, 4]],
        "p_upper": "A",
    }


@pytest.mark.parametrize(
    ("columns", "inputs", "message"),
    [
        ("1 AS a, 2 AS b", None, 'No column is named "x"'),
        ("1 AS a, 2 AS b, 3 AS c", ["a", "b", "c"], "do not fill"),
        ("'a' AS x", None, "does not hold numbers"),
        ("1 AS a", {"z": "a"}, 'no input "z"'),
        ("1 AS a", "typo", 'column "typo"'),
    ],
)
def test_a_mismatch_lists_both_sides_before_any_job(columns, inputs, message, spark, tmp_path):
    model = saved(tmp_path, lambda x: {"y": x}, x=([None, 2], tf.float32))
    with pytest.raises(
        SchemaError, match=rf'{message}.*takes "x" \(float32 \[any, 2\]\).*has "[ax]" \('
    ):
        spark_tf_predict(spark.sql(f"SELECT {columns}"), model, inputs)


@pytest.mark.slow
def test_values_are_never_changed_or_misplaced_to_fit(spark, tmp_path):
    narrow = saved(tmp_path / "narrow", lambda x: {"y": x}, x=([None, 2], tf.int32))
    for value, message in [
        ("array(1, 5000000000)", "would change"),
        ("array(1, 2, 3)", "has 3 values"),
    ]:
        with pytest.raises(PythonException, match=message):
            spark_tf_predict(spark.sql(f"SELECT {value} AS x"), narrow).collect()
    summed = saved(
        tmp_path / "summed",
        lambda x: {"y": tf.reduce_sum(x, keepdims=True)},
        x=([None], tf.float32),
    )
    with pytest.raises(PythonException, match="cannot be matched to rows"):
        spark_tf_predict(numbers(spark, 9), summed).collect()
    with pytest.raises(SchemaError, match='already has "y"'):
        spark_tf_predict(spark.sql("SELECT 1 AS x, 1 AS Y"), summed)


@pytest.mark.slow
def test_a_live_model_is_sent_again_when_its_weights_change(spark):
    model = keras.Sequential(
        [keras.Input([1]), keras.layers.Lambda(lambda x: x + 1), keras.layers.Dense(1)]
    )
    for weight in (2.0, 3.0):
        model.set_weights([np.array([[weight]]), np.zeros(1)])
        assert values(spark_tf_predict(numbers(spark), model), "prediction") == [
            weight,
            2 * weight,
            3 * weight,
        ]


def test_safe_mode_stays_on_and_other_frameworks_are_named(spark, tmp_path):
    keras.Sequential([keras.Input([1]), keras.layers.Lambda(lambda x: x)]).save(
        tmp_path / "a.keras"
    )
    with pytest.raises(ModelError, match="safe mode"):
        spark_tf_predict(numbers(spark), tmp_path / "a.keras")
    (tmp_path / "model.joblib").touch()
    with pytest.raises(ModelError, match="scikit-learn models are not supported"):
        spark_tf_predict(numbers(spark), tmp_path)


def test_the_tensorflow_1_model_gives_its_own_predictions(cluster, interop):
    model = interop / "savedmodel_half_plus_two_tf1"
    assert values(spark_tf_predict(numbers(cluster), model)) == [2, 2.5, 3]
    by_examples = spark_tf_predict(numbers(cluster), model, signature_name="regress_x_to_y2")
    assert values(by_examples, "outputs") == [3, 3.5, 4]
    with pytest.raises(ArgumentError, match=r'no signature "typo".*"regress_x_to_y"'):
        spark_tf_predict(numbers(cluster), model, signature_name="typo")
    with pytest.raises(ArgumentError, match='tags "train"'):
        spark_tf_predict(numbers(cluster), model, tags="train")


def test_an_old_model_that_takes_examples_gives_its_own_predictions(cluster, interop):
    model, data = interop / "savedmodel_tfx_penguin", interop / "tfx_penguin_eval.tfrecord.gz"
    expected = own_prediction(model, "serving_default", payloads(data))
    table = spark_read_tfrecord(cluster, data)
    raw = spark_read_tfrecord(cluster, data, record_type="ByteArray")
    for given in (table, raw):
        np.testing.assert_allclose(
            values(spark_tf_predict(given, model), "output_0"), expected, 1e-5
        )
    with pytest.raises(SchemaError, match='No column is named "body_mass_g"'):
        spark_tf_predict(table.drop("body_mass_g"), model)


def test_keras_models_with_several_inputs_and_outputs(cluster, tmp_path):
    model = two_headed()
    model.save(tmp_path / "model.keras")
    rows = [([1.0, 2.0, 3.0], [1, 2, 3]), ([4.0, 5.0, 6.0], [9])]
    table = cluster.createDataFrame(rows, ["Sepal_Numbers", "tokens"])
    for given in (model, tmp_path / "model.keras"):
        for row in spark_tf_predict(table, given).collect():
            score, classes = model([np.array([row[0]]), np.array([row[1]])])
            np.testing.assert_allclose([row.score, *row.classes], [*score[0], *classes[0]], 1e-5)


def test_a_model_loads_once_for_each_worker_and_again_when_it_changes(cluster, tmp_path):
    def stamped(x):
        return {"y": x * 2, "load": tf.fill(tf.shape(x), tf.random.uniform([], seed=1))}

    # A seeded generator restarts with each load, so a repeat of its first number shows a reload.
    saved(tmp_path / "1", stamped, x=([None], tf.float32))
    table = cluster.range(0, 4, 1, 4).selectExpr("float(id) AS x")
    draws = [draw for _ in range(8) for draw in values(spark_tf_predict(table, tmp_path), "load")]
    # Unlike a call of `cmdline()`, this copes with processes that have just ended.
    everything = psutil.process_iter(["cmdline"], ad_value=[])
    python = [one for one in everything if "pyspark.daemon" in one.info["cmdline"]]
    python = set(python) & set(psutil.Process().children(recursive=True))
    workers = [one for one in python if one.parent() in python]
    assert max(map(draws.count, draws)) <= len(workers) < len(draws) / 2

    earlier = spark_tf_predict(table, tmp_path)
    scaling(tmp_path / "10", 3)
    scaling(tmp_path / "9", 4)
    assert values(spark_tf_predict(table, tmp_path)) == [0, 3, 6, 9]
    scaling(tmp_path / "10", 5)
    assert values(spark_tf_predict(table, tmp_path)) == [0, 5, 10, 15]
    assert values(earlier) == [0, 2, 4, 6]


def test_the_batch_job_runs_on_executors(cluster, tmp_path):
    (tmp_path / "in").write_text("1\n2\nbad\n")
    summary = batch_predict(
        tmp_path / "in", scaling(tmp_path / "model", 2), tmp_path / "out", master=cluster
    )
    assert (summary.results, summary.errors) == (2, 1)
    assert Path(summary.result_files[0]).read_text() == '{"y": 2}\n{"y": 4}\n'
    with pytest.raises(ModelError, match="Spark assigned this task none"):
        batch_predict(
            tmp_path / "in", tmp_path / "model", tmp_path / "out", master=cluster, num_gpus=1
        )


@pytest.mark.slow
def test_a_task_sees_only_the_gpus_that_spark_gave_it(spark_on, tmp_path):
    script = tmp_path / "gpus.sh"
    script.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["6", "7"]}'\n""")
    script.chmod(0o755)
    settings = {
        "spark.worker.resource.gpu.amount": "2",
        "spark.worker.resource.gpu.discoveryScript": str(script),
        "spark.executor.resource.gpu.amount": "2",
        "spark.task.resource.gpu.amount": "1",
    }
    spark = spark_on("local-cluster[1,2,1536]", **settings)

    def report(_):
        from pyspark import TaskContext

        from sparktfrecord.spark.models import ShippedModel

        runner = ShippedModel("unused", None).runner()
        visible = runner.process().submit(os.getenv, "CUDA_VISIBLE_DEVICES").result()
        return TaskContext.get().resources()["gpu"].addresses, visible, runner.runner.threads

    reports = spark.sparkContext.range(6, numSlices=6).map(report).collect()
    assert {(*assigned, visible, threads) for assigned, visible, threads in reports} == {
        ("6", "6", 1),
        ("7", "7", 1),
    }
    if not tf.config.list_physical_devices("GPU"):
        with pytest.raises(PythonException, match="TensorFlow finds none"):
            spark_tf_predict(
                numbers(spark, 1).coalesce(1), scaling(tmp_path / "model", 2)
            ).collect()


@pytest.mark.slow
def test_a_changed_model_leaves_no_copies_but_those_in_use(spark):
    model = keras.Sequential([keras.Input([1], name="x"), keras.layers.Dense(1)])

    def scored(version):
        model.set_weights([np.full((1, 1), version), np.zeros(1)])
        return spark_tf_predict(numbers(spark, 2).coalesce(1), model)

    def copies():
        return set(Path(SparkFiles.getRootDirectory()).rglob("saved_model.pb"))

    first, before = scored(0), copies()
    for version in range(1, 12):
        assert values(scored(version), "prediction") == [0, version]
    assert 0 < len(copies() - before) <= 2 * MODELS_KEPT
    spark.sparkContext._jvm.System.gc()
    assert values(first, "prediction") == [0, 0]
