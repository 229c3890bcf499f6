"""The workloads: Parquet files of seeded random values."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = {"clicks": 2_000_000, "embeddings": 600_000, "images": 16_000}
# Spark's jobs also take a table that nothing was tuned to.
SPARK_ROWS = ROWS | {"mixed": 1_000_000}
# An integer column of each, for filters.
KEYS = {"clicks": "int_13", "embeddings": "id", "images": "label", "mixed": "id"}
FILES = 4
IMAGE_BYTES = 50_000
LANDMARK_SAMPLES = 4096
POINTS = 543


def clicks(rows, random):
    """14 integers from a 0/1 label up to 40-bit IDs, 13 doubles and 13 eight-byte strings."""
    columns = {f"int_{i}": random.integers(0, 2 ** (1 + 3 * i), rows) for i in range(14)}
    columns |= {f"real_{i}": random.standard_normal(rows) for i in range(13)}
    for i in range(13):
        letters = random.integers(ord("a"), ord("z") + 1, 8 * rows, dtype=np.uint8)
        columns[f"text_{i}"] = fixed_width_bytes(letters, 8).cast(pa.string())
    return pa.table(columns)


def embeddings(rows, random):
    return pa.table(
        {
            "id": random.integers(0, 2**40, rows),
            "embedding": arrays(random.standard_normal(256 * rows, dtype=np.float32), 256),
            "tokens": arrays(random.integers(0, 50_000, 64 * rows), 64),
        }
    )


def images(rows, random):
    pixels = np.frombuffer(random.bytes(IMAGE_BYTES * rows), np.uint8)
    return pa.table(
        {"label": random.integers(0, 1000, rows), "image": fixed_width_bytes(pixels, IMAGE_BYTES)}
    )


def mixed(rows, random):
    """Numbers and text of varying length, a fifth of them missing, and a ragged list."""

    def gappy(values):
        return pa.array(values, mask=random.random(rows) < 0.2)

    def bounds(most):
        return np.append(0, np.cumsum(random.integers(0, most, rows))).astype(np.int32)

    columns = {"id": random.integers(0, 2**40, rows)}
    columns |= {f"int_{i}": gappy(random.integers(0, 10 ** (1 + i), rows)) for i in range(9)}
    columns |= {f"real_{i}": gappy(random.lognormal(size=rows)) for i in range(10)}
    for i in range(8):
        offsets = bounds(6 + 8 * i)
        letters = random.integers(ord("a"), ord("z") + 1, offsets[-1], dtype=np.uint8)
        is_there = pa.array(random.random(rows) > 0.2).buffers()[1]
        columns[f"text_{i}"] = pa.Array.from_buffers(
            pa.string(), rows, [is_there, *map(pa.py_buffer, (offsets, letters))]
        )
    offsets = bounds(20)
    return pa.table(
        columns | {"tags": pa.ListArray.from_arrays(offsets, random.integers(0, 5000, offsets[-1]))}
    )


def fixed_width_bytes(data, width):
    offsets = np.arange(0, len(data) + 1, width, dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def arrays(values, length):
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length, dtype=np.int32), values)


BUILDERS = {"clicks": clicks, "embeddings": embeddings, "images": images, "mixed": mixed}


def parquet_folder(root: Path, name: str, scale: float = 1) -> Path:
    """Return the workload's folder, writing it first if need be."""
    folder = root / f"{name}-{scale:g}"
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}-draft")
        draft.mkdir(parents=True, exist_ok=True)
        for index in range(FILES):
            table = BUILDERS[name](
                int(SPARK_ROWS[name] * scale) // FILES, np.random.default_rng(index)
            )
            # Pages of about 1 MB, as Spark writes them; by default, 1,024 images would share one.
            page_rows = 16 if name == "images" else 1024
            pq.write_table(
                table,
                draft / f"part-{index}.parquet",
                write_batch_size=page_rows,
                write_page_checksum=True,
            )
        draft.rename(folder)
    return folder


def landmark_labels(root: Path, scale: float = 1) -> Path:
    """A table of labels and a file for each sample, laid out as Kaggle's sign language data."""
    labels = root / f"landmarks-{scale:g}" / "labels.parquet"
    if not labels.exists():
        labels.parent.mkdir(parents=True, exist_ok=True)
        random, samples = np.random.default_rng(0), int(LANDMARK_SAMPLES * scale)
        lengths = np.clip(random.lognormal(3.2, 1, samples).astype(int), 2, 500)
        for index, frames in enumerate(lengths):
            points = random.random((3, frames, POINTS), np.float32).astype(float)
            points[:, random.random(frames) < 0.5, -21:] = np.nan  # A hand out of view.
            table = {
                "frame": np.repeat(np.arange(frames, dtype=np.int16), POINTS),
                "landmark_index": np.tile(np.arange(POINTS, dtype=np.int16), frames),
            }
            for axis, values in zip("xyz", points, strict=True):
                table[axis] = pa.array(values.ravel(), from_pandas=True)
            pq.write_table(pa.table(table), labels.parent / f"{index}.parquet")
        names = [f"{index}.parquet" for index in range(samples)]
        pq.write_table(pa.table({"path": names, "sign": random.integers(0, 250, samples)}), labels)
    return labels
