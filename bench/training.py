"""Training input against tuned tf.data. A run is one epoch, drained inside a `tf.function`."""

import itertools
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import workloads
from sparktfrecord import parquet_batches, tfrecord_batches, tfrecord_spec, write_tfrecord
from timing import CACHE, SCALE, compare, seconds

import tensorflow as tf  # isort: skip (after pyarrow)

SHARE = {"clicks": 0.5, "embeddings": 1, "images": 1}
TARGETS = {32: "2.5x", 1024: "4x"}
AUTOTUNE = tf.data.AUTOTUNE
LANDMARK_SHAPE = (None, workloads.POINTS, 3)
LANDMARKS = {"label": "sign", "shuffle": False, "shapes": {"path": list(LANDMARK_SHAPE)}}
LANDMARK_FILES = {"file_column": "path", "file_values": ["x", "y", "z"], "doubles": "round"}


def epoch(dataset):
    """Return a job that takes every batch as `fit()` does: from a graph, one at a time."""

    @tf.function
    def drain(iterator):
        batches = 0
        for _ in iterator:
            batches += 1
        return batches

    def job():
        iterator = iter(dataset)
        drain(iterator)
        # So that it is freed off the clock: that can wait out a whole sleep of the autotuner.
        return iterator

    return job


def records_folder(name):
    source = workloads.parquet_folder(CACHE, name, SCALE * SHARE[name])
    folder = source.with_name(f"{source.name}-records")
    if not folder.exists():
        files = [pq.ParquetFile(file) for file in sorted(source.iterdir())]
        batches = itertools.chain.from_iterable(file.iter_batches(4096) for file in files)
        write_tfrecord(batches, folder, max_records_per_file=files[0].metadata.num_rows)
    return folder


def large_records():
    if not (folder := CACHE / f"large-{SCALE:g}-records").exists():
        random = np.random.default_rng(0)
        rows = (
            {"bytes": random.bytes(5_000_000), "floats": random.random(1_250_000, np.float32)}
            for _ in range(int(96 * SCALE))
        )
        write_tfrecord(rows, folder, max_records_per_file=24)
    return folder


def tf_data(folder, batch_size, readers, parse_size, shuffle=False):
    files, spec = sorted(map(str, folder.glob("part-*"))), tfrecord_spec(folder)
    records = tf.data.TFRecordDataset(files, buffer_size=8 << 20, num_parallel_reads=readers)
    records = records.shuffle(10_000) if shuffle else records
    parsed = records.batch(parse_size).map(lambda one: tf.io.parse_example(one, spec), AUTOTUNE)
    return (parsed if parse_size == batch_size else parsed.rebatch(batch_size)).prefetch(AUTOTUNE)


def tuned_tf_data(folder, batch_size, shuffle=False):
    """The quickest of several pipelines, tried on a tenth of the rows."""
    trial = len(tfrecord_batches(folder, batch_size)) // 10 + 1
    candidates = [
        tf_data(folder, batch_size, readers, parse_size, shuffle)
        for readers in (None, 4)
        for parse_size in {batch_size, 1024}
    ]
    return fastest(candidates, trial)


def fastest(datasets, trial_length):
    trials = [epoch(dataset.take(trial_length)) for dataset in datasets]
    times = [min(seconds(job) for _ in range(2)) for job in trials]
    return datasets[times.index(min(times))]


def from_generator(folder, batch_size):
    files = sorted(folder.iterdir())

    def batches():
        for file in files:
            for batch in pq.ParquetFile(file).iter_batches(batch_size):
                arrays = (column.to_numpy(zero_copy_only=False) for column in batch.columns)
                yield dict(zip(batch.schema.names, arrays, strict=True))

    signature = {
        field.name: tf.TensorSpec(
            [None], "string" if field.type == pa.string() else str(field.type)
        )
        for field in pq.read_schema(files[0])
    }
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(AUTOTUNE)


def load_with_pandas(file):
    points = pd.read_parquet(file, columns=["x", "y", "z"]).to_numpy(np.float32)
    return points.reshape(-1, *LANDMARK_SHAPE[1:])


def pandas_per_file(labels, batch_size):
    def load(file, sign):
        points = tf.py_function(
            lambda name: load_with_pandas(name.numpy().decode()), [file], tf.float32
        )
        return tf.ensure_shape(points, LANDMARK_SHAPE), sign

    table = pd.read_parquet(labels)
    files = [str(labels.parent / name) for name in table["path"]]
    samples = tf.data.Dataset.from_tensor_slices((files, table["sign"]))
    loaded = fastest([samples.map(load, calls) for calls in (None, 2, AUTOTUNE)], 200)
    return loaded.ragged_batch(batch_size).prefetch(AUTOTUNE)


def landmark_records(labels):
    folder = labels.parent / "records"
    if not folder.exists():
        rows = (
            {"path": load_with_pandas(labels.parent / row.path).ravel(), "sign": row.sign}
            for row in pd.read_parquet(labels).itertuples()
        )
        write_tfrecord(rows, folder)
    return folder


def pairs():
    """Yield each job's label, its peer's name and dataset, the target, and our own call."""
    for name, size in itertools.product(workloads.ROWS, TARGETS):
        folder = records_folder(name)
        target = "1x" if name == "images" else TARGETS[size]
        for shuffle in (False,) if name == "images" else (False, True):
            label = f"tfrecord_batches(), {name}, batches of {size}{', shuffled' * shuffle}"
            call = ("tfrecord_batches", str(folder), size, {"shuffle": shuffle})
            yield label, "tuned tf.data", tuned_tf_data(folder, size, shuffle), target, call
    call = ("tfrecord_batches", str(folder := large_records()), 4, {})
    yield (
        "tfrecord_batches(), 10 MB records, batches of 4",
        "tuned tf.data",
        fastest([tf_data(folder, 4, one, 4) for one in (None, 4)], 8),
        "1x",
        call,
    )
    for size in TARGETS:
        # The peer takes minutes over more rows than this in small batches.
        folder = workloads.parquet_folder(CACHE, "clicks", SCALE * (0.5 if size > 32 else 0.025))
        call = ("parquet_batches", str(folder), size, {})
        label = f"parquet_batches(), clicks, batches of {size}"
        yield label, "from_generator", from_generator(folder, size), "2x", call
    labels = workloads.landmark_labels(CACHE, SCALE)
    for size in TARGETS:
        peer = "py_function with pandas", pandas_per_file(labels, size)
        call = ("tfrecord_batches", str(landmark_records(labels)), size, LANDMARKS)
        yield f"Landmarks from records, batches of {size}", *peer, "25x", call
        call = ("parquet_batches", str(labels), size, LANDMARKS | LANDMARK_FILES)
        yield f"Landmarks from Parquet files, batches of {size}", *peer, "3x", call
        call = (*call[:-1], call[-1] | {"cache_dir": str(labels.parent / "cache")})
        yield f"Landmarks from Parquet files, cached, batches of {size}", *peer, "25x", call


def run(make_ours, prefix="", only=""):
    """R calls this too, with a function that makes our dataset through the R package."""
    for label, peer_name, peer, target, call in pairs():
        if only in label:
            compare(prefix + label, peer_name, epoch(make_ours(*call)), epoch(peer), target)


def in_python(function, path, batch_size, options):
    functions = {"tfrecord_batches": tfrecord_batches, "parquet_batches": parquet_batches}
    return functions[function](path, batch_size, **options)


if __name__ == "__main__":
    run(in_python, only=os.environ.get("BENCH_ONLY", ""))
