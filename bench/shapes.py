"""Tables of unusual shapes, each as Parquet files and as TFRecord files."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import workloads
from sparktfrecord import read_tfrecord, write_tfrecord
from timing import CACHE, SCALE, disown, remove


def mixed(rows, random, columns=10, nulls=0.0):
    """Floats, integers and short words, two to one to one."""
    words = pa.array([f"word{number}" for number in range(1000)])
    makers = [
        lambda: pa.array(random.standard_normal(rows, np.float32)),
        lambda: pa.array(random.integers(0, 10**6, rows)),
        lambda: pa.array(random.standard_normal(rows, np.float32)),
        lambda: words.take(random.integers(0, len(words), rows)),
    ]
    kept = (pa.array(np.arange(rows), mask=random.random(rows) < nulls) for _ in range(columns))
    return pa.table({f"c{at}": makers[at % 4]().take(one) for at, one in enumerate(kept)})


def long_text(rows, random):
    words = np.array(["the", "quick", "naïve", "über", "record", "日本語", "tensor", "of", "a"])
    lengths = random.lognormal(7.5, 1, rows).astype(int)
    texts = [" ".join(words[random.integers(0, len(words), size)].tolist()) for size in lengths]
    return pa.table({"id": np.arange(rows), "text": texts})


def skewed(items, rows, random, scale):
    """Lists of which most are short and a few are thousands long."""
    lengths = np.minimum(random.pareto(1.2, rows) * scale, 20_000).astype(np.int32)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items(int(offsets[-1])))


def ragged(rows, random):
    return pa.table(
        {
            "values": skewed(lambda size: random.random(size, np.float32), rows, random, 5),
            "tokens": skewed(lambda size: random.integers(0, 50_000, size), rows, random, 5),
            "tags": skewed(lambda size: mixed(size, random, 4)[3].chunk(0), rows, random, 1),
        }
    )


def nested(rows, random):
    def steps(count):
        return skewed(lambda size: random.random(size, np.float32), count, random, 2)

    return pa.table(
        {"c0": random.random(rows, np.float32), "steps": skewed(steps, rows, random, 3)}
    )


def large_records(rows, random):
    pixels = np.frombuffer(random.bytes(5_000_000 * rows), np.uint8)
    return pa.table(
        {
            "scan": workloads.fixed_width_bytes(pixels, 5_000_000),
            "signal": workloads.arrays(random.random(1_250_000 * rows, np.float32), 1_250_000),
        }
    )


def with_keys(rows, random):
    return mixed(rows, random).append_column("key", pa.array(random.permutation(rows) // 100))


def reordered(payloads, random):
    """Shuffle each Example's entries, which are all under 128 bytes."""
    for payload in payloads:
        entries, position = [], 3
        while position < len(payload):
            entries.append(payload[position : (position := position + 2 + payload[position + 1])])
        yield payload[:3] + b"".join(entries[at] for at in random.permutation(len(entries)))


@dataclass(frozen=True)
class Shape:
    name: str
    make: Callable
    rows: int
    # The columns that a model takes. By default all the floats.
    inputs: list[str] | None = None
    files: int = 4
    batch_size: int = 256
    writing: dict = field(default_factory=dict)
    has_manifest: bool = True
    scale: float = SCALE

    @property
    def folder(self) -> Path:
        """Holds `parquet`, `records`, and `bare`: the same records with no manifest."""
        folder = CACHE / "shapes" / f"{''.join(filter(str.isalnum, self.name))}-{self.scale:g}"
        if not folder.exists():
            draft = folder.with_name(f"{folder.name}-draft")
            remove(draft)
            self._write(draft)
            draft.rename(folder)
        return folder

    @property
    def records(self) -> Path:
        return self.folder / ("records" if self.has_manifest else "bare")

    def _write(self, folder):
        random, rows = np.random.default_rng(0), max(1, int(self.rows * self.scale))
        table = self.make(rows, random)
        (folder / "parquet").mkdir(parents=True)
        step = self.writing.get("max_records_per_file") or -(-rows // self.files)
        # Row groups of at most 128 MB and pages of about 1 MB, as Spark writes them.
        rows_in = {size: max(1, size * rows // table.nbytes) for size in (128 << 20, 1 << 20)}
        for start in range(0, rows, step):
            pq.write_table(
                table[start : start + step],
                folder / "parquet" / f"{start:09}.parquet",
                row_group_size=rows_in[128 << 20],
                write_batch_size=min(1024, rows_in[1 << 20]),
            )
        write_tfrecord(table, folder / "records", **{"max_records_per_file": step} | self.writing)
        if self.name == "changing key order":
            raw = read_tfrecord(folder / "records", record_type="ByteArray", batch_size=10_000)
            parts = (pa.table({"x": [*reordered(batch[0].to_pylist(), random)]}) for batch in raw)
            write_tfrecord(parts, folder / "bare", "ByteArray", max_records_per_file=step)
            disown(folder / "bare")
            return
        for file in (folder / "records").rglob("part-*"):
            link = folder / "bare" / file.relative_to(folder / "records")
            link.parent.mkdir(parents=True, exist_ok=True)
            os.link(file, link)
        disown(folder / "bare")


SHAPES = [
    Shape("10 rows", mixed, 10, files=1),
    Shape("2,000 columns", lambda rows, random: mixed(rows, random, 2000), 3000),
    Shape("90% nulls", lambda rows, random: mixed(rows, random, 200, 0.9), 80_000, ["c0"]),
    Shape("long text", long_text, 5000, ["text"], batch_size=64),
    Shape("skewed lists", ragged, 150_000, ["values"]),
    Shape("nested lists", nested, 60_000, writing={"record_type": "SequenceExample"}),
    Shape("5,000 small files", mixed, 100_000, writing={"max_records_per_file": 20}),
    Shape("one large file", mixed, 1_000_000, files=1, has_manifest=False),
    Shape("10 MB records", large_records, 24, ["signal"], batch_size=2),
    Shape("2,000 partitions", with_keys, 200_000, writing={"partition_by": "key"}),
    Shape(
        "changing key order",
        lambda rows, random: mixed(rows, random, 40),
        100_000,
        has_manifest=False,
    ),
]
