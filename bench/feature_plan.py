"""A plan for nine messy columns against Keras's preprocessing layers."""

import contextlib
import inspect
import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql.functions import arrow_udf
from pyspark.sql.types import FloatType

import workloads
from peers import consume, spark_session
from sparktfrecord import (
    batch_predict,
    export_model,
    keras_inputs,
    spark_tf_predict,
    tfrecord_batches,
    write_tfrecord,
)
from timing import CACHE, SCALE, compare, seconds

import keras  # isort: skip (after pyarrow)
import tensorflow as tf  # isort: skip

WORDS = {"carrier": 16, "dest": 105, "plane": 4000}
NUMBERS = [f"number{at}" for at in range(6)]
ROWS, BATCH_SIZE = int(1_000_000 * SCALE), 1024
STEPS = {"impute": "mean", "normalize": True, "encode": True, "stack": {"numbers": NUMBERS}}
AUTOTUNE = tf.data.AUTOTUNE


def messy_table():
    random = np.random.default_rng(0)
    columns = {"label": random.integers(0, 2, ROWS)}
    for name, count in WORDS.items():
        codes = pa.array(random.zipf(1.3, ROWS) % count, mask=random.random(ROWS) < 0.02)
        columns[name] = pa.array([f"{name} {code}" for code in range(count)]).take(codes)
    for name in NUMBERS:
        values = random.lognormal(3, 1, ROWS).astype(np.float32)
        columns[name] = pa.array(values, mask=random.random(ROWS) < 0.1)
    return pa.table(columns)


def parsed(folder, defaults, size, shuffle=False):
    """TensorFlow's parser fills missing values at no cost."""
    spec = {
        name: tf.io.FixedLenFeature([], tf.constant(value).dtype, value)
        for name, value in defaults.items()
    }
    files = sorted(map(str, folder.glob("part-*")))
    records = tf.data.TFRecordDataset(files, buffer_size=8 << 20)
    records = records.shuffle(10_000) if shuffle else records
    return records.batch(size).map(lambda one: tf.io.parse_example(one, spec), AUTOTUNE)


def adapted(folder, size):
    """Each pass parses only its own column."""
    layers = {}
    for name in [*WORDS, *NUMBERS]:
        column = parsed(folder, {name: "" if name in WORDS else np.nan}, size)
        column = column.map(lambda batch, name=name: batch[name])
        if name in WORDS:
            layers[name] = keras.layers.StringLookup()
        else:
            layers[name] = keras.layers.Normalization(axis=None)
            column = column.map(lambda values: values[~tf.math.is_nan(values)][:, None])
        with contextlib.redirect_stdout(io.StringIO()):  # It draws a progress bar.
            layers[name].adapt(column.prefetch(AUTOTUNE))
    return layers


def through(layers, raw):
    """The same steps as the plan's, on a dict of tensors with filled gaps."""
    numbers = [keras.ops.reshape(layers[name](raw[name]), [-1, 1]) for name in NUMBERS]
    ids = {name: layers[name](raw[name]) for name in WORDS}
    return ids | {"numbers": keras.ops.concatenate(numbers, 1)}


def small_model(plan):
    inputs = keras_inputs(plan)
    embedded = [
        keras.layers.Flatten()(keras.layers.Embedding(size + 1, 4)(inputs[name]))
        for name, size in plan.vocabulary_sizes.items()
    ]
    hidden = keras.layers.Dense(32, "relu")(
        keras.layers.Concatenate()([inputs["numbers"], *embedded])
    )
    return keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(hidden))


def with_layers(layers, model):
    raw = {
        name: keras.Input([], dtype="string" if name in WORDS else "float32", name=name)
        for name in layers
    }
    return keras.Model(raw, model(through(layers, raw)))


def fitting(steps_at_once, model, dataset):
    model.compile("adam", "binary_crossentropy", steps_per_execution=steps_at_once)
    return partial(model.fit, dataset, verbose=0, shuffle=False)


def training(folder, batches, layers, steps_at_once):
    fit = partial(fitting, steps_at_once)
    defaults = dict.fromkeys(WORDS, "") | batches.plan.fills | {"label": np.int64(0)}
    rows = parsed(folder, defaults, BATCH_SIZE, shuffle=True)
    rows = rows.map(lambda one: ({name: one[name] for name in layers}, one["label"]))
    rows = rows.apply(tf.data.experimental.assert_cardinality(len(batches)))
    mapped = rows.map(lambda raw, label: (through(layers, raw), label), AUTOTUNE)
    peers = {
        "in tf.data": fit(small_model(batches.plan), mapped.prefetch(AUTOTUNE)),
        "in the model": fit(
            with_layers(layers, small_model(batches.plan)), rows.prefetch(AUTOTUNE)
        ),
    }
    place = min(peers, key=lambda one: min(seconds(peers[one]) for _ in range(3)))
    label = f"`fit()` with a plan, `steps_per_execution` of {steps_at_once}"
    ours = fit(small_model(batches.plan), batches)
    # Many runs, since the end of the peer's epoch can wait out a sleep of tf.data's autotuner.
    compare(label, f"Keras layers {place}", ours, peers[place], "2x", runs=6)


def scoring(folder, plan, layers):
    model, names = small_model(plan), list(layers)
    export_model(model, folder / "planned", plan)
    with_layers(layers, model).export(layered := str(folder / "layered"), verbose=False)

    def load():
        import tensorflow as tf

        saved = tf.saved_model.load(layered)

        def predict(*columns):
            return saved.serve(dict(zip(names, columns, strict=True))).numpy()[:, 0]

        # Spark counts the function's parameters.
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        predict.__signature__ = inspect.Signature(parameters)
        return predict

    spark, _ = spark_session(with_connector=False)
    table = spark.read.parquet(str(folder / "table"))
    filled = table.fillna(dict.fromkeys(WORDS, "") | plan.fills)

    def peer(size):
        function = predict_batch_udf(load, return_type=FloatType(), batch_size=size)
        return partial(consume, filled.withColumn("prediction", function(*names)))

    peers = {size: peer(size) for size in (1024, 10_000)}
    size = min(peers, key=lambda one: min(seconds(peers[one]) for _ in range(2)))
    compare(
        "`spark_tf_predict()` with a plan",
        f"Keras layers in predict_batch_udf ({size})",
        lambda: consume(spark_tf_predict(table, folder / "planned")),
        peers[size],
        "2x",
    )
    nothing = arrow_udf(lambda *columns: columns[-1], FloatType())
    floor = partial(consume, table.withColumn("prediction", nothing(*names)))
    compare("Spark's hand-off alone", "the same", floor, peers[size])

    def in_one_process():
        saved = tf.saved_model.load(layered)
        defaults = dict.fromkeys(WORDS, "") | plan.fills
        with (folder / "peer.json").open("w") as file:
            for batch in parsed(folder / "records", defaults, 8192).prefetch(AUTOTUNE):
                scores = saved.serve(batch).numpy().tolist()
                file.writelines(f'{{"prediction": {one}}}\n' for one in scores)

    job = partial(batch_predict, folder / "records", folder / "planned", folder / "results")
    compare("`batch_predict()` with a plan", "tf.data and Keras layers", job, in_one_process, "2x")


def main():
    with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
        folder, table = Path(temporary), messy_table()
        write_tfrecord(
            table, records := folder / "records", max_records_per_file=ROWS // workloads.FILES
        )
        (folder / "table").mkdir()
        for index, part in enumerate(table.to_batches(ROWS // workloads.FILES) * 4):
            pq.write_table(pa.table(part), folder / "table" / f"{index}.parquet")

        make = partial(tfrecord_batches, records, BATCH_SIZE, label="label", **STEPS)
        size = min((4096, 32_768), key=lambda one: seconds(partial(adapted, records, one)))
        peer = partial(adapted, records, size)
        compare("Learn a plan for 9 columns", f"9 passes of `adapt()` ({size})", make, peer, "10x")
        batches, layers = make(), peer()
        for steps_at_once in (1, 32):
            training(records, batches, layers, steps_at_once)
        scoring(folder, batches.plan, layers)


if __name__ == "__main__":
    main()
