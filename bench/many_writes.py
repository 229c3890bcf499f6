"""What thousands of appends cost, and 100,000 tasks of one write."""

import pickle
import statistics
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from sparktfrecord import read_tfrecord, tfrecord_info, write_tfrecord
from sparktfrecord.codec.ranges import unpacked_ranges
from sparktfrecord.files.uris import Resolver
from sparktfrecord.tfrecord.manifest import Manifest, dump_manifest, load_manifest
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import write_options
from timing import CACHE, SCALE, remove, row, seconds, table_head

OUT = CACHE / "out"
RANDOM = np.random.default_rng(0)


def appends(count):
    remove(OUT)
    table = pa.table({f"x{at}": RANDOM.random(1000) for at in range(10)})
    times = [
        seconds(partial(write_tfrecord, table, OUT, write_id=("a", at))) for at in range(count)
    ]
    for at in (2, 50, count - 5):
        row(
            f"Append number {at:,}, the median of five",
            f"{1000 * statistics.median(times[at - 1 : at + 4]):.1f} ms",
        )
    row(
        f"`tfrecord_info()` after {count:,} appends",
        f"{seconds(partial(tfrecord_info, OUT)):.2f} s",
    )
    row("`read_tfrecord()` of them all", f"{seconds(partial(read_tfrecord, OUT)):.2f} s")


def tasks(count):
    """One real task's result stands for all of them."""
    remove(OUT)
    table = pa.table({f"x{at}": RANDOM.random(100) for at in range(2000)})
    unset = dict.fromkeys(["mode", "compression", "partition_by", "max_records_per_file"])
    options = write_options(
        table.schema, record_type="Example", doubles="check", vectors="dense", **unset
    )
    write = Write(Resolver().one(OUT), options)
    write.stages_summaries = True
    with write.transaction:
        sent = pickle.dumps(write.stage(table.to_batches()))
        description = write.describe([pickle.loads(sent)])
    row("What a task returns at 2,000 columns", f"{len(sent) / 1000:.1f} kB")

    def manifest():
        shards = [pickle.loads(sent).shards[0] for _ in range(count)]
        ranges = unpacked_ranges([shard.ranges for shard in shards], options.layout)
        contents = (
            replace(one.contents, ranges=own) for one, own in zip(shards, ranges, strict=True)
        )
        return dump_manifest(
            Manifest(
                description, {f"part-{at:026}.tfrecord": one for at, one in enumerate(contents)}
            )
        )

    row(f"The manifest of {count:,} such tasks: making it", f"{seconds(manifest):.1f} s")
    tracemalloc.start()
    content = manifest()
    row("The driver's peak memory for that", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()
    row(
        "Its size, and loading it",
        f"{len(content) / 1e6:.0f} MB, {seconds(partial(load_manifest, content)):.1f} s",
    )


if __name__ == "__main__":
    table_head("Job", "Figure")
    appends(int(3000 * SCALE))
    tasks(int(100_000 * SCALE))
    remove(OUT)
