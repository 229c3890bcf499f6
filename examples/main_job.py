"""The main job in Python: a Spark table to TFRecord files, and a Keras model trained on them."""

import tempfile

import numpy as np
from pyspark.sql import SparkSession

from sparktfrecord import spark_write_tfrecord, tfrecord_batches

import keras  # isort: skip (after pyarrow)

spark = SparkSession.builder.master("local[2]").getOrCreate()
points = spark.range(2000).selectExpr("randn(1) AS x", "randn(2) AS y")
table = points.selectExpr("*", "IF(x * y > 0, 'same', 'opposite') AS signs")

with tempfile.TemporaryDirectory() as path:
    spark_write_tfrecord(table, path)
    batches = tfrecord_batches(path, 32, label="signs", seed=1, stack=True)

    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.layers.Dense(16, "relu"), keras.layers.Dense(2, "softmax")])
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    model.fit(batches, epochs=5, verbose=0)
    accuracy = model.evaluate(batches, verbose=0)[1]

assert accuracy >= 0.9
print(f"Accuracy: {accuracy:.3f}")
print("Prediction for (1, -1):", batches.levels[np.argmax(model(np.array([[1.0, -1.0]])))])
