"""What is particular to `parquet_batches()`."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from sparktfrecord import parquet_batches
from sparktfrecord.errors import RecordError, SchemaError
from test_batches import all_batches, rows_of

POINTS = 543


def test_folders_globs_lists_and_partitions_all_work(tmp_path):
    for key, data_type in [(1, pa.int8()), (2, pa.int64())]:
        (tmp_path / f"k={key}").mkdir()
        table = pa.table({"x": pa.array([key * 10], data_type), "odd": [datetime.timedelta(1)]})
        pq.write_table(table, tmp_path / f"k={key}" / "part.parquet", compression="zstd")
    (tmp_path / "_SUCCESS").touch()
    for path in (tmp_path, f"{tmp_path}/*/*.parquet", sorted(tmp_path.rglob("*.parquet"))):
        assert rows_of(parquet_batches(path, features="x")) == [10, 20]
    assert rows_of(parquet_batches(tmp_path, features="k"), "k") == [1, 2]
    with pytest.raises(SchemaError, match='"odd" has the type duration'):
        parquet_batches(tmp_path)


def test_doubles_are_kept_unless_rounding_is_asked_for(tmp_path):
    pq.write_table(pa.table({"x": [0.1]}), tmp_path / "a.parquet")
    assert rows_of(parquet_batches(tmp_path)) == [0.1]
    assert rows_of(parquet_batches(tmp_path, doubles="round")) == [float(np.float32(0.1))]


def test_a_column_that_one_file_lacks_is_missing_there(tmp_path):
    pq.write_table(pa.table({"x": [1], "y": [2]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": [3]}), tmp_path / "b.parquet")
    assert all_batches(parquet_batches(tmp_path, fill=-1)) == [{"x": [1, -1], "y": [2, 3]}]


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "broken.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(RecordError, match=r"broken\.parquet as Parquet"):
        parquet_batches(tmp_path)


@pytest.fixture
def samples(tmp_path):
    """One file per sample, as pandas writes it, with a row for each point of each frame."""
    random, expected = np.random.default_rng(0), []
    (tmp_path / "files").mkdir()
    for index, frames in enumerate([3, 1, 2, 5, 1]):
        points = random.random((frames, POINTS, 3))
        points[0, :21] = np.nan
        frame = pd.DataFrame(points.reshape(-1, 3)[:, ::-1], columns=["z", "y", "x"])
        frame.insert(0, "frame", np.repeat(np.arange(frames), POINTS))
        frame.to_parquet(tmp_path / "files" / f"{index}.parquet")
        expected.append(points)
    labels = pd.DataFrame(
        {"path": [f"files/{index}.parquet" for index in range(5)], "sign": list("abcde")}
    )
    labels.to_parquet(tmp_path / "labels.parquet")
    return labels, expected


def open_samples(labels, **options):
    layout = {
        "file_column": "path",
        "file_values": ["x", "y", "z"],
        "shapes": {"path": (None, POINTS, 3)},
    }
    return parquet_batches(labels, 2, label="sign", **layout | options)


@pytest.mark.parametrize("options", [{"shuffle": False}, {"seed": 0, "bucket_by": "path"}])
def test_each_file_becomes_one_tensor_with_its_nans(options, samples, tmp_path):
    labels, expected = samples
    for dataset in (
        open_samples(tmp_path / "labels.parquet", **options),
        open_samples(labels, file_root=tmp_path, **options),
    ):
        found = {
            int(sign): points.numpy()
            for features, signs in dataset
            for points, sign in zip(features["path"], signs, strict=True)
        }
        assert (len(dataset), sorted(found)) == (3, list(range(5)))
        for sign, points in found.items():
            np.testing.assert_array_equal(points, expected[sign])


def test_samples_can_be_padded_and_stacked(samples, tmp_path):
    dataset = open_samples(tmp_path / "labels.parquet", pad=4, stack=True, doubles="round")
    assert dataset.element_spec[0] == tf.TensorSpec([None, 4, POINTS, 3], tf.float32)
    assert [len(points) for points, _ in dataset] == [2, 2, 1]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.write_bytes(file.read_bytes()[:-100]),
        lambda file: file.unlink(),
        lambda file: pq.write_table(pq.read_table(file).slice(1), file),
        lambda file: pq.write_table(pq.read_table(file).drop_columns("z"), file),
    ],
)
def test_a_broken_sample_is_named(spoil, samples, tmp_path):
    spoil(tmp_path / "files" / "3.parquet")
    with pytest.raises(Exception, match=r"files/3\.parquet"):
        list(open_samples(tmp_path / "labels.parquet"))


def test_stacking_never_changes_whole_numbers_stored_as_doubles(tmp_path):
    pq.write_table(pa.table({"id": [1.0, 123456789.0], "x": [0.1, 123456789.0]}), tmp_path / "a")
    with pytest.raises(tf.errors.OpError, match='"id" holds 123456789, which would become'):
        all_batches(parquet_batches(tmp_path, stack=True))
    measurements = all_batches(parquet_batches(tmp_path, features="x", stack=True))
    assert measurements == [[[pytest.approx(0.1)], [123456792]]]
