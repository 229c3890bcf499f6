"""One table in each kind of store that batches read. None of this needs TensorFlow."""

import gzip
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparktfrecord import parquet_batches, tfrecord_batches, write_tfrecord

KINDS = ["plain", "gzip", "zlib", "foreign", "foreign gzip", "parquet", "cached", "partitioned"]


def stored(kind, table, folder, rows_per_file):
    """Return a function that makes batches of the table."""
    if kind in ("parquet", "cached"):
        folder.mkdir()
        for start in range(0, len(table), rows_per_file):
            part = table.slice(start, rows_per_file)
            pq.write_table(part, folder / f"{start:09}.parquet", row_group_size=rows_per_file)
        cache = {"cache_dir": folder.parent / "cache"} if kind == "cached" else {}
        return partial(parquet_batches, folder, **cache)
    options = {"compression": kind} if kind in ("gzip", "zlib") else {}
    if kind == "partitioned":
        table = table.append_column("part", [np.arange(len(table)) * 3 // len(table)])
        options = {"partition_by": "part"}
    write_tfrecord(table, folder, max_records_per_file=rows_per_file, **options)
    for file in sorted(folder.iterdir()) if kind.startswith("foreign") else ():
        if file.name.startswith("part-"):
            content = gzip.compress(file.read_bytes(), 1) if "gzip" in kind else file.read_bytes()
            (folder / f"other-{file.name.rpartition('-')[2]}").write_bytes(content)
        file.unlink()
    return partial(tfrecord_batches, folder)


def numbered(rows, filler_bytes=0):
    """Each row has its number, and a filler that starts with it."""
    fillers = [number.to_bytes(4, "little") * (1 + filler_bytes // 4) for number in range(rows)]
    return pa.table({"id": np.arange(rows), "filler": fillers})


def ids(batches):
    """Return each batch's numbers, having checked that its other values are those rows'."""
    found = []
    for batch in batches:
        features = batch[0] if isinstance(batch, tuple | list) else batch
        found.append(np.asarray(features["id"]).tolist())
        if "filler" in features:
            fillers = np.asarray(features["filler"], object)
            assert [int.from_bytes(one[:4], "little") for one in fillers] == found[-1]
    return found


def flat(batches):
    return [number for batch in batches for number in batch]
