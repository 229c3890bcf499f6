"""Scoring on Spark against `predict_batch_udf`, and the batch job against the bare model."""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql.types import ArrayType, FloatType

import workloads
from peers import consume, spark_session
from sparktfrecord import batch_predict, spark_tf_predict, write_tfrecord
from timing import CACHE, SCALE, compare, seconds

import keras  # isort: skip (after pyarrow)
import tensorflow as tf  # isort: skip

WIDTH, CLASSES = 32, 4
# Each model's hidden layers, its rows, and its target on Spark.
MODELS = {"small": ([64], 4_000_000, "3x"), "heavy": ([1024] * 4, 300_000, "1x")}
PEER_BATCH_SIZES = (1024, 10_000)


def build(folder, hidden):
    layers = [keras.layers.Dense(units, activation="relu") for units in hidden]
    model = keras.Sequential([keras.Input([WIDTH], name="x"), *layers, keras.layers.Dense(CLASSES)])
    model.save(folder / "model.keras")
    model.export(folder / "saved", verbose=False)


def peer_function(folder, kind, batch_size):
    def load():
        import keras
        import tensorflow as tf

        if kind == "predict_on_batch":
            return keras.saving.load_model(f"{folder}/model.keras").predict_on_batch
        model = tf.saved_model.load(f"{folder}/saved")
        return lambda x: model.serve(x).numpy()

    result = ArrayType(FloatType())
    return predict_batch_udf(
        load, return_type=result, batch_size=batch_size, input_tensor_shapes=[[WIDTH]]
    )


def on_spark(spark, name, folder, target):
    table = spark.read.parquet(str(folder / "table"))
    trial = (
        spark.read.parquet(str(folder / "table" / "0.parquet")).limit(50_000).repartition(2).cache()
    )

    def peer(rows, function):
        consume(rows.withColumn("prediction", function("x")))

    choices = list(itertools.product(["predict_on_batch", "SavedModel"], PEER_BATCH_SIZES))
    functions = {choice: peer_function(str(folder), *choice) for choice in choices}
    kind, size = min(
        choices,
        key=lambda one: min(seconds(partial(peer, trial, functions[one])) for _ in range(3)),
    )
    compare(
        f"spark_tf_predict(), {name} model",
        f"predict_batch_udf ({kind}, {size})",
        lambda: consume(spark_tf_predict(table, folder / "model.keras")),
        partial(peer, table, functions[kind, size]),
        target,
    )


def in_one_process(folder, matrix):
    model = tf.saved_model.load(str(folder / "saved"))

    def bare(size):
        batches = [
            tf.constant(matrix[start : start + size]) for start in range(0, len(matrix), size)
        ]
        return lambda: [model.serve(batch).numpy() for batch in batches]

    best = min(map(bare, (512, 2048, 8192)), key=seconds)
    job = partial(batch_predict, folder / "records", folder / "saved", folder / "results")
    label = f"batch_predict(), TFRecord to JSON, {seconds(best) / len(matrix) * 1e6:.0f} µs a row"
    compare(label, "the model on batches in memory", job, best, "0.8x")


def main():
    spark, _ = spark_session(with_connector=False)
    for name, (hidden, rows, target) in MODELS.items():
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
            folder = Path(temporary)
            build(folder, hidden)
            matrix = np.random.default_rng(0).standard_normal(
                (int(rows * SCALE), WIDTH), np.float32
            )
            table = pa.table(
                {"id": np.arange(len(matrix)), "x": workloads.arrays(matrix.ravel(), WIDTH)}
            )
            (folder / "table").mkdir()
            for index, part in enumerate(table.to_batches(len(matrix) // workloads.FILES)):
                pq.write_table(pa.table(part), folder / "table" / f"{index}.parquet")
            on_spark(spark, name, folder, target)
            if name == "heavy":
                write_tfrecord(table, folder / "records")
                in_one_process(folder, matrix)


if __name__ == "__main__":
    main()
