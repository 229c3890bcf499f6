"""Raw arrays and JPEGs against tuned tf.data; a filter; and what recording ranges costs."""

from functools import partial
from unittest import mock

import numpy as np
import pyarrow as pa

import workloads
from sparktfrecord import read_tfrecord, tfrecord_batches, write_tfrecord
from timing import CACHE, SCALE, compare, remove
from training import AUTOTUNE, epoch, fastest

import tensorflow as tf  # isort: skip (after pyarrow)

OUT = CACHE / "out"
BATCH_SIZE = 64
SPEC = {"x": tf.io.FixedLenFeature([], tf.string), "y": tf.io.FixedLenFeature([], tf.int64)}
RANDOM = np.random.default_rng(0)


def stored(values):
    remove(OUT)
    table = pa.table({"x": values, "y": np.arange(len(values))})
    write_tfrecord(table, OUT, max_records_per_file=-(-len(table) // workloads.FILES))
    files = sorted(map(str, OUT.glob("part-*")))
    return [
        tf.data.TFRecordDataset(files, buffer_size=8 << 20, num_parallel_reads=readers)
        for readers in (None, 4)
    ]


def raw_arrays(dtype, shape, rows):
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    readers = stored(
        workloads.fixed_width_bytes(np.frombuffer(RANDOM.bytes(size * rows), np.uint8), size)
    )

    def parse(records):
        parsed = tf.io.parse_example(records, SPEC)
        return parsed | {"x": tf.reshape(tf.io.decode_raw(parsed["x"], dtype), [-1, *shape])}

    peers = [one.batch(BATCH_SIZE).map(parse, AUTOTUNE).prefetch(AUTOTUNE) for one in readers]
    ours = tfrecord_batches(OUT, BATCH_SIZE, decode={"x": dtype}, shapes={"x": shape})
    compare(
        f"Raw {dtype} arrays of {shape}",
        "tf.data with decode_raw",
        epoch(ours),
        epoch(fastest(peers, 100)),
        "2x",
        runs=4,
    )


def jpegs(rows):
    def photo():
        smooth = tf.image.resize(RANDOM.random((24, 32, 3)) * 235, (375, 500), "bicubic")
        pixels = tf.saturate_cast(smooth + RANDOM.random((375, 500, 3)) * 20, tf.uint8)
        return tf.io.encode_jpeg(pixels, quality=90).numpy()

    photos = [photo() for _ in range(50)]
    readers = stored([photos[row % len(photos)] for row in range(rows)])

    def parse(record):
        parsed = tf.io.parse_single_example(record, SPEC)
        return parsed | {"x": tf.image.resize(tf.io.decode_jpeg(parsed["x"], 3), (224, 224))}

    peers = [
        one.map(parse, calls).batch(BATCH_SIZE).prefetch(AUTOTUNE)
        for one in readers
        for calls in (2, AUTOTUNE)
    ]
    ours = tfrecord_batches(OUT, BATCH_SIZE, decode={"x": "image"}, shapes={"x": (224, 224)})
    compare(
        "JPEGs of 500 x 375, resized to 224 x 224",
        "tuned tf.data",
        epoch(ours),
        epoch(fastest(peers, 8)),
        "1x",
    )


def one_day(table):
    remove(OUT)
    days = np.arange(len(table)) * 30 // len(table)
    write_tfrecord(table.append_column("day", [days]), OUT / "folders", partition_by="day")
    write_tfrecord(
        table.append_column("day", [days]), OUT / "shards", max_records_per_file=len(table) // 30
    )
    for layout in ("folders", "shards"):
        read = partial(read_tfrecord, OUT / layout)
        compare(
            f"read_tfrecord(), one day of 30 in {layout} of their own",
            "all 30",
            partial(read, filter="day = 7"),
            read,
            "10x",
            runs=4,
        )


def ranges(name, table):
    def without():
        with mock.patch("sparktfrecord.codec.encoder.ranged_features", return_value=[]):
            write_tfrecord(table, OUT)

    write = partial(write_tfrecord, table, OUT)
    compare(
        f"write_tfrecord(), {name}",
        "the same with no ranges",
        write,
        without,
        "0.95x",
        partial(remove, OUT),
        8,
    )


def main():
    raw_arrays("uint8", (64, 64, 3), int(60_000 * SCALE))
    raw_arrays("float16", (512, 74), int(10_000 * SCALE))
    jpegs(int(4000 * SCALE))
    rows = int(1_200_000 * SCALE)
    one_day(clicks := workloads.clicks(rows, RANDOM))
    ranges("clicks", clicks)
    ranges("mixed", workloads.mixed(rows // 2, RANDOM))
    ranges(
        "sorted text and numbers",
        pa.table(
            {
                "n": np.arange(4 * rows),
                "text": pa.array(np.arange(4 * rows) + 10**9).cast(pa.string()),
            }
        ),
    )
    remove(OUT)


if __name__ == "__main__":
    main()
