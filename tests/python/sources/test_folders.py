"""Other tools' folders: side files, splits, numbered shards and TFDS."""

import gzip
import json
import shutil
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from command_line import run
from sparktfrecord import (
    TFRecordError,
    parquet_batches,
    read_tfrecord,
    spark_read_tfrecord,
    tfrecord_batches,
    tfrecord_dataset,
    tfrecord_info,
    tfrecord_spec,
    tfrecord_stats,
    write_tfrecord,
)


def feature(values):
    if isinstance(values[0], bytes):
        return tf.train.Feature(bytes_list={"value": values})
    kind = "float_list" if isinstance(values[0], float) else "int64_list"
    return tf.train.Feature(**{kind: {"value": values}})


def shard(file, *rows):
    """Write as another tool would. A number stands for a row with that `x`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(file)) as writer:
        for row in rows:
            features = {
                name: feature(own)
                for name, own in (row if isinstance(row, dict) else {"x": [row]}).items()
            }
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def xs(path, **options):
    return sorted(read_tfrecord(path, **options)["x"].to_pylist())


SIDE_FILES = {
    "dataset_info.json": b"{}",
    "export-mixer.json": b'{"patchesPerRow": 1}',
    "label_map.pbtxt": b"item {}",
    "README": b"About\n",
    "README.roboflow.txt": b"About\n",
    "labels.CSV": b"a,b\n1,2\n",
    "data.tfrecord.idx": b"0 30\n",
    "data.tfindex": bytes(16),
    "rows.parquet": b"PAR1....",
    "empty.txt": b"",
}


def test_side_files_are_not_data_for_any_reader(tmp_path):
    shard(tmp_path / "data-1", 1, 2)
    shard(tmp_path / "odd.txt", 3)
    for name, content in SIDE_FILES.items():
        (tmp_path / name).write_bytes(content)
    assert xs(tmp_path) == xs(tmp_path / "*") == [1, 2, 3]
    assert tfrecord_info(tmp_path).files == 2
    assert tfrecord_stats(tmp_path).rows == len(list(tfrecord_dataset(tmp_path))) == 3
    assert "3 sound records and 0 damaged in 2 files" in run("verify", tmp_path)
    write_tfrecord({"x": [4]}, tmp_path, mode="append")
    assert xs(tmp_path) == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["part-1", "b.tfrecord", "b.json"])
@pytest.mark.parametrize("first_byte", [b"{", b"\xff", b"P"])
def test_a_shard_damaged_at_its_first_byte_is_still_damage(name, first_byte, tmp_path):
    shard(tmp_path / "a.tfrecord", 1)
    shard(file := tmp_path / name, 2, 3)
    file.write_bytes(first_byte + file.read_bytes()[1:])
    with pytest.raises(TFRecordError, match=f"{name}, record 1 .*checksum"):
        read_tfrecord(tmp_path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"PAR1" + bytes(40), "a Parquet file.*parquet_batches"),
        (b"a,b\n1,2\n", "a CSV or other text file.*convert"),
        (gzip.compress(b'{"a": 1}\n'), "a JSON file.*convert"),
        (bytes.fromhex("83af70d10d884a3f") + bytes(56), "an ArrayRecord file.*array_record"),
    ],
    ids=["parquet", "csv", "json", "array_record"],
)
def test_a_file_of_another_format_is_called_what_it_is(content, expected, tmp_path):
    (file := tmp_path / "data.tfrecord").write_bytes(content)
    for path in (file, tmp_path):
        for reader in (read_tfrecord, tfrecord_batches, tfrecord_info, tfrecord_dataset):
            with pytest.raises(TFRecordError, match=expected):
                reader(path)
    with pytest.raises(TFRecordError, match=expected):
        read_tfrecord(file, on_error="skip")


def test_tfrecord_given_as_parquet_is_called_what_it_is(tmp_path):
    write_tfrecord({"x": [1]}, tmp_path)
    with pytest.raises(TFRecordError, match=r"a TFRecord file, not Parquet.*tfrecord_batches"):
        parquet_batches(tmp_path)


@pytest.mark.parametrize(
    ("train", "other", "name"),
    [
        ("train/a.tfrecord", "valid/a.tfrecord", "valid"),
        (
            "Split-train/data_tfrecord-00000-of-00001",
            "Split-eval/data_tfrecord-00000-of-00001",
            "eval",
        ),
        ("dev_run-train-11.tfr", "dev_run-test-2.tfr", "test"),
        ("ld_train00-1338.tfrec", "ld_Test00-1.tfrec", "test"),
    ],
)
def test_splits_are_chosen_and_never_merged_unseen(train, other, name, tmp_path):
    shard(tmp_path / train, {"x": [1], "box": [0.5]})
    shard(tmp_path / other, {"x": [2], "box": [0.5, 1.5]})
    (tmp_path / "README.md").write_text("About")
    for reader in (read_tfrecord, tfrecord_batches, tfrecord_dataset, tfrecord_stats):
        with pytest.raises(TFRecordError, match=f'(?=.*"train")(?=.*"{name}").*`split`'):
            reader(tmp_path)
    assert read_tfrecord(tmp_path, split="train").to_pydict() == {"x": [1], "box": [[0.5]]}
    assert xs(tmp_path, split=name.upper()) == [2]
    assert xs(tmp_path, split=["train", name]) == xs([tmp_path / train, tmp_path / other]) == [1, 2]
    assert xs(tmp_path / "**" / "*") == [1, 2]
    both = read_tfrecord(tmp_path, split="all").sort_by("x")
    assert both["split"].to_pylist() == ["train", name]
    assert tfrecord_info(tmp_path).splits == {"train": 1, name: 1}
    assert "2 sound records" in run("verify", tmp_path)
    specs = [tfrecord_batches(tmp_path, split=one).element_spec for one in ("train", name, "all")]
    assert specs[0] == specs[1] == specs[2]
    with pytest.raises(TFRecordError, match=r'no split "other".*"train"'):
        read_tfrecord(tmp_path, split="other")


def test_splits_on_spark_and_in_parquet(spark, tmp_path):
    shard(tmp_path / "records" / "train.tfrecord", 1)
    shard(tmp_path / "records" / "test.tfrecord", 2)
    table = spark_read_tfrecord(spark, tmp_path / "records", split="all")
    assert [tuple(row) for row in table.where("split = 'test'").collect()] == [(2, "test")]
    assert spark_read_tfrecord(spark, tmp_path / "records", split="train").head().x == 1
    for x, name in enumerate(["train", "test"]):
        pq.write_table(pa.table({"x": [x]}), tmp_path / f"{name}-00000-of-00001.parquet")
    (batch,) = parquet_batches(tmp_path, split="test", output="numpy")
    assert batch["x"].tolist() == [1]


def test_numbered_shards_expand_and_gaps_are_named(tmp_path):
    for number in range(4):
        shard(tmp_path / f"train.tfrecord-0000{number}-of-00004", number)
    for number in (1, 2):
        shard(tmp_path / f"test-0000{number}-of-00002.gz", number)
    assert xs(tmp_path / "train.tfrecord@4") == xs(tmp_path / "train.tfrecord@*") == [0, 1, 2, 3]
    assert xs(tmp_path / "test@2.gz") == [1, 2]
    for number in (1, 3):
        (tmp_path / f"train.tfrecord-0000{number}-of-00004").unlink()
    for path, split in (
        (tmp_path, "train"),
        (tmp_path, "all"),
        (tmp_path / "train.tfrecord@4", None),
    ):
        with pytest.raises(TFRecordError, match=r"00001-of-00004.*00003-of-00004"):
            read_tfrecord(path, split=split)
    assert xs(tmp_path, split="test") == [1, 2]
    assert xs(tmp_path / "train*") == [0, 2]
    with pytest.warns(match="00001-of-00004"):
        assert xs(tmp_path, split="train", on_error="skip") == [0, 2]
    assert "00003-of-00004" in run("verify", tmp_path, code=1)


def test_a_glob_that_spells_an_underscore_matches_it(tmp_path):
    shard(tmp_path / "_a-1", 1)
    shard(tmp_path / "b-1", 2)
    assert (xs(tmp_path / "_*"), xs(tmp_path / "*")) == ([1], [2])


def tensor(dtype, *sizes, encoding="none"):
    return {
        "tensor": {
            "shape": {"dimensions": list(map(str, sizes))},
            "dtype": dtype,
            "encoding": encoding,
        }
    }


def test_tfds_declares_shapes_dtypes_class_names_and_images(tmp_path):
    features = {
        "label": {"classLabel": {"numClasses": "3"}},
        "photo": {"image": {"shape": {"dimensions": ["-1", "-1", "3"]}, "dtype": "uint8"}},
        "grid": tensor("int16", 2, 2),
        "packed": tensor("float64", 2, encoding="zlib"),
        "hash": tensor("uint64"),
        "steps": {
            "sequence": {
                "length": "-1",
                "feature": {"featuresDict": {"features": {"xy": tensor("float32", 2)}}},
            }
        },
    }
    (tmp_path / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))
    (tmp_path / "dataset_info.json").write_text("{}")
    (tmp_path / "label.labels.txt").write_text("zebra\nant\nbee\n")
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    row = {
        "photo": [tf.io.encode_png(pixels).numpy()],
        "grid": [1, 2, 3, 4],
        "packed": [zlib.compress(np.array([0.1, 0.2]).tobytes())],
        "hash": [-1],
        "steps/xy": [1.0, 2.0],
    }
    shard(tmp_path / "zoo-train.tfrecord-00000-of-00001", row | {"label": [2]})
    shard(tmp_path / "zoo-unlabeled.tfrecord-00000-of-00001", row | {"label": [-1]})
    table = read_tfrecord(tmp_path, split="train")
    assert table["grid"].type == pa.fixed_shape_tensor(pa.int16(), [2, 2])
    assert table.drop_columns("photo").to_pylist() == [
        {
            "grid": [1, 2, 3, 4],
            "hash": 2**64 - 1,
            "label": 2,
            "packed": [0.1, 0.2],
            "steps/xy": [[1, 2]],
        }
    ]
    training = tfrecord_batches(tmp_path, label="label", split="train", output="numpy")
    ((given, labels),) = training
    assert (training.levels, labels.tolist()) == (["zebra", "ant", "bee"], [2])
    assert np.array_equal(given["photo"], [pixels]) and given["grid"].shape == (1, 2, 2)
    ((_, labels),) = tfrecord_batches(tmp_path, plan=training, split="unlabeled", output="numpy")
    assert labels.tolist() == [-1]
    assert tfrecord_info(tmp_path).splits == {"train": 1, "unlabeled": 1}
    assert tfrecord_spec(tmp_path)["grid"] == tf.io.FixedLenFeature([2, 2], tf.int64)
    assert read_tfrecord(tmp_path / "*train*")["grid"].type == pa.list_(pa.int64())


def examples(files, compression=""):
    records = tf.data.TFRecordDataset(sorted(map(str, files)), compression)
    found = (tf.train.Example.FromString(record.numpy()).features.feature for record in records)
    return [
        {name: list(getattr(one, one.WhichOneof("kind")).value) for name, one in own.items()}
        for own in found
    ]


def test_a_real_tfds_folder(interop):
    expected = examples((interop / "tfds_bridge").glob("*-val.*"))
    batches = list(tfrecord_batches(interop / "tfds_bridge", 1, split="val", output="numpy"))
    assert len(batches) == len(expected) == 25
    for batch, row in zip(batches, expected, strict=True):
        assert batch.keys() == row.keys()
        for name, values in row.items():
            found = batch[name].values if name.startswith("steps/") else batch[name]
            if "/image_" in name:
                values = [
                    tf.io.decode_jpeg(one, 3, dct_method="INTEGER_ACCURATE") for one in values
                ]
                assert found.shape[1:] == (64, 64, 3)
            assert found.ravel().tolist() == np.array(values, found.dtype).ravel().tolist(), name
        assert batch["steps/action"].values.shape[1:] == (7,)
    assert read_tfrecord(interop / "tfds_bridge", split="val")["steps/is_last"].type == pa.list_(
        pa.bool_()
    )


def test_real_raw_arrays(interop):
    folder = interop / "baskerville" / "tfrecords"
    options = {
        "decode": {"target": "float16", "sequence": "uint8"},
        "shapes": {"target": (2048, 74)},
    }
    expected = examples(folder.glob("test*"), "ZLIB")
    (batch,) = tfrecord_batches(folder, 100, split="test", **options)
    table = read_tfrecord(folder, split="test", **options)
    for name, dtype in options["decode"].items():
        wanted = tf.io.decode_raw([row[name][0] for row in expected], dtype).numpy()
        assert batch[name].dtype == dtype
        for found in (batch[name].numpy(), table[name].combine_chunks().to_numpy_ndarray()):
            assert found.shape[1:] == options["shapes"].get(name, (131072,))
            assert np.array_equal(found.reshape(wanted.shape), wanted)


def test_a_real_detection_folder(interop, tmp_path):
    folder = shutil.copytree(interop / "roboflow_layout", tmp_path / "data")
    for split in ("train", "val"):
        table, expected = (
            read_tfrecord(folder, split=split),
            examples((folder / split).glob("*.tfrecord")),
        )
        for name in ("image/object/bbox/xmin", "image/object/class/label"):
            assert table[name].to_pylist() == [row[name] for row in expected]
