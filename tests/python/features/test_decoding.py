"""Bytes that hold arrays, tensors and images, and columns that have a shape."""

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from command_line import run
from sparktfrecord import (
    TFRecordError,
    batch_predict,
    export_model,
    keras_inputs,
    parquet_batches,
    read_tfrecord,
    spark_read_tfrecord,
    spark_tf_predict,
    tfrecord_batches,
    tfrecord_spec,
    write_tfrecord,
)

RANDOM = np.random.default_rng(0)
DTYPES = ["uint8", "int8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64"]


def arrays(dtype, *shape):
    return RANDOM.integers(0, 100, shape).astype(dtype)


def ndarray(column):
    return column.combine_chunks().to_numpy_ndarray()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("output", ["tensorflow", "numpy"])
def test_raw_arrays_and_serialized_tensors(dtype, output, batches_of):
    values = arrays(dtype, 7, 2, 3)
    columns = {
        "raw": [one.tobytes() for one in values],
        "tensor": [tf.io.serialize_tensor(one).numpy() for one in values],
    }
    batches = batches_of(columns, 3)(
        4, decode={"raw": dtype, "tensor": "tensor"}, shapes={"raw": (2, 3)}, output=output
    )
    assert len(batches) == 2
    for name in columns:
        found = np.concatenate([batch[name] for batch in batches])
        assert found.dtype == dtype and np.array_equal(found, values)


def test_decoded_values_take_the_other_steps(batches_of):
    rows = [arrays("float16", length, 2) for length in (3, 1, 2)]
    batches = batches_of({"x": [*(tf.io.serialize_tensor(one).numpy() for one in rows), None]})
    options = {"decode": {"x": "tensor"}, "shapes": {"x": (None, 2)}, "output": "numpy"}
    ((found,),) = (batch.values() for batch in batches(pad=3, fill=0, normalize=True, **options))
    whole = np.concatenate(rows).astype(float)
    assert found.shape == (4, 3, 2) and not found[3].any()
    assert np.allclose(found[0], (rows[0] - whole.mean(0)) / whole.std(0, ddof=1))
    with pytest.raises(TFRecordError, match=r"record 2: .*shape \(1, 2\).*`shapes`"):
        list(batches(decode={"x": "tensor"}, fill=0, output="numpy"))


def photo(height, width, channels=3):
    coarse = RANDOM.integers(0, 256, (4, 4, channels))
    return tf.cast(tf.image.resize(coarse, (height, width)), tf.uint8).numpy()


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_images_are_tensorflows_pixels_resized_as_it_would(channels, batches_of):
    encoded = [tf.io.encode_png(photo(20, 30, own)).numpy() for own in (1, 3, 4)]
    encoded += [tf.io.encode_jpeg(photo(41, 17, own)).numpy() for own in (1, 3)] * (channels < 4)
    batches = batches_of({"x": encoded})(decode={"x": "image"}, shapes={"x": (16, 24, channels)})
    (batch,) = batches
    assert batch["x"].dtype == tf.uint8 and batches.element_spec["x"].shape[1:] == (
        16,
        24,
        channels,
    )
    for found, content in zip(batch["x"].numpy(), encoded, strict=True):
        pixels = tf.io.decode_jpeg(content, channels, dct_method="INTEGER_ACCURATE")
        assert np.abs(found - tf.image.resize(pixels, (16, 24)).numpy()).max() <= 2


@pytest.mark.parametrize("bad", [b"", b"text", "cut", "other size"])
def test_a_broken_image_names_its_file_and_record(bad, batches_of, tmp_path):
    images = [tf.io.encode_jpeg(photo(64, 64)).numpy() for _ in range(9)]
    images[7] = {"cut": images[7][:-200], "other size": tf.io.encode_png(photo(8, 8)).numpy()}.get(
        bad, bad
    )
    batches = batches_of({"x": images, "id": range(9)}, 5)
    with pytest.raises(
        TFRecordError, match=r"(00001.tfrecord|5.parquet), record 3: .*\"x\".*image"
    ):
        list(batches(2, shuffle=True, decode={"x": "image"}, output="numpy"))
    (batch,) = batches(decode={"x": "image"}, filter="id != 7", output="numpy")
    assert batch["x"].shape == (8, 64, 64, 3)


def test_scoring_decodes_as_training_did(spark, tmp_path):
    images = [tf.io.encode_png(photo(9 + row, 9)).numpy() for row in range(6)]
    signal = [one.tobytes() for one in arrays("float16", 6, 4)]
    write_tfrecord({"id": range(6), "photo": images, "signal": signal}, data := tmp_path / "data")
    decode = {"photo": "image", "signal": "float16"}
    batches = tfrecord_batches(data, features=list(decode), decode=decode, shapes={"photo": (8, 8)})
    given = keras_inputs(batches)
    pooled = keras.layers.GlobalAveragePooling2D()(keras.layers.Conv2D(2, 3)(given["photo"]))
    model = keras.Model(
        given, keras.layers.Dense(1)(keras.ops.concatenate([pooled, given["signal"]], 1))
    )
    expected = model.predict(batches, verbose=0).ravel()
    export_model(model, tmp_path / "model", batches)
    scored = spark_tf_predict(spark_read_tfrecord(spark, data), tmp_path / "model").sort("id")
    assert np.allclose([row.prediction for row in scored.collect()], expected, 1e-4)
    write_tfrecord({"id": [6], "photo": [b"text"], "signal": signal[:1]}, data, mode="append")
    summary = batch_predict(
        data, tmp_path / "model", tmp_path / "out", output_file_format="parquet"
    )
    assert (summary.results, summary.errors) == (6, 1)
    assert np.allclose(pq.read_table(summary.result_files)["prediction"], expected, 1e-4)


@pytest.mark.parametrize("dtype", [*DTYPES, "uint64"])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 1, 3, 2)])
def test_numpy_arrays_come_back_with_their_shape_and_dtype(dtype, shape, tmp_path):
    values = arrays(dtype, 100, *shape)
    forms = [{"x": values}, {"x": np.asfortranarray(values)}]
    if len(shape) > 1:
        forms += [{"x": list(values)}, ({"x": one, "id": 1} for one in values)]
    for number, table in enumerate(forms):
        write_tfrecord(table, folder := tmp_path / str(number))
        found = ndarray(read_tfrecord(folder)["x"])
        assert found.dtype == dtype and np.array_equal(found, values)
    (batch,) = tfrecord_batches(folder, 100, features="x", output="numpy")
    assert np.array_equal(batch["x"], values)
    records = next(iter(tf.data.TFRecordDataset(list(map(str, folder.glob("part*")))).batch(100)))
    assert np.array_equal(tf.io.parse_example(records, tfrecord_spec(folder))["x"], values)


def test_arrays_of_varying_length_and_missing_ones(spark, tmp_path):
    rows = [arrays("float32", 2, 3), None, arrays("float32", 1, 3)]
    write_tfrecord({"varying": rows, "even": [rows[0], None, rows[0]]}, tmp_path)
    table = read_tfrecord(tmp_path)
    assert table.schema.types == [
        pa.list_(pa.fixed_shape_tensor(pa.float32(), [3])),
        pa.fixed_shape_tensor(pa.float32(), [2, 3]),
    ]
    assert table["varying"].to_pylist() == [rows[0].tolist(), None, rows[2].tolist()]
    assert table["even"].to_pylist() == [rows[0].ravel().tolist(), None, rows[0].ravel().tolist()]
    pq.write_table(table.select(["varying"]), file := tmp_path / "rows.parquet")
    (batch,) = parquet_batches(file, fill=0, pad=2, output="numpy")
    assert np.array_equal(batch["varying"][0], rows[0]) and batch["varying"].shape == (3, 2, 3)
    on_spark = spark_read_tfrecord(spark, tmp_path).collect()
    assert [row.even for row in on_spark] == [rows[0].tolist(), None, rows[0].tolist()]
    with pytest.raises(TFRecordError, match=r'"even" has the shape \(2, 3\).*\(3, 2\)'):
        write_tfrecord({"even": arrays("float32", 1, 3, 2)}, tmp_path, mode="append")
    with pytest.raises(TFRecordError, match="differ in more than their first size"):
        write_tfrecord({"x": [np.zeros((1, 2)), np.zeros((1, 3))]}, tmp_path / "other")


def test_transposed_arrow_tensors_are_put_in_order_or_refused(tmp_path):
    for number, axes in enumerate([(0, 1, 3, 2), (0, 3, 2, 1)]):
        values = arrays("int32", 5, 2, 3, 4).transpose(axes)
        table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})[1:]
        write_tfrecord(table, tmp_path / str(number))
        assert np.array_equal(ndarray(read_tfrecord(tmp_path / str(number))["x"]), values[1:])
        pq.write_table(table, file := tmp_path / f"{number}.parquet")
        (batch,) = parquet_batches(file, output="numpy")
        assert np.array_equal(batch["x"], values[1:])
        run("convert", tmp_path / str(number), back := tmp_path / f"back{number}.parquet")
        assert np.array_equal(ndarray(pq.read_table(back)["x"]), values[1:])
    turned = pa.FixedShapeTensorArray.from_numpy_ndarray(
        arrays("int32", 5, 2, 3, 4).transpose(0, 2, 3, 1)
    )
    with pytest.raises(TFRecordError, match="order of axes"):
        write_tfrecord({"x": turned}, tmp_path / "turned")


def test_unsigned_hashes_are_stored_by_their_bits_on_request(spark, tmp_path):
    table = pa.table({"hash": pa.array([2**64 - 1, 5, None], pa.uint64())})
    with pytest.raises(TFRecordError, match='unsigned = "bits"'):
        write_tfrecord(table, tmp_path)
    write_tfrecord(table, tmp_path, unsigned="bits")
    assert read_tfrecord(tmp_path) == table
    assert read_tfrecord(tmp_path, filter="hash > 9223372036854775808") == table[:1]
    assert [row.hash for row in spark_read_tfrecord(spark, tmp_path).collect()] == table[
        0
    ].to_pylist()
    (batch,) = tfrecord_batches(tmp_path, fill=0, output="numpy")
    assert batch["hash"].tolist() == [-1, 5, 0]
    with pytest.raises(TFRecordError, match="stored one way"):
        write_tfrecord({"hash": [-1]}, tmp_path, mode="append")


def test_a_csv_of_labels_and_a_file_for_each_sample(tmp_path):
    pixels, points = [photo(6, 5) for _ in range(3)], arrays("float32", 3, 4, 2)
    for row in range(3):
        (tmp_path / f"{row}.png").write_bytes(tf.io.encode_png(pixels[row]).numpy())
        pq.write_table(
            pa.table(dict(zip("xy", points[row].T, strict=True))), tmp_path / f"{row}.parquet"
        )
    lines = [
        "photo;points;when;kind",
        *(f"{row}.png;{row}.parquet;01/02/2024;k{row}" for row in range(3)),
    ]
    (labels := tmp_path / "train.csv").write_text("\r\n".join(lines), "utf-8-sig")
    options = {
        "label": "kind",
        "features": "photo",
        "decode": {"photo": "image"},
        "shuffle": False,
        "output": "numpy",
    }
    for cache_dir in (None, tmp_path / "cache"):
        ((given, kinds),) = parquet_batches(
            labels, file_column="photo", cache_dir=cache_dir, **options
        )
        assert np.array_equal(given["photo"], pixels) and kinds.tolist() == [0, 1, 2]
    run(
        "convert",
        labels,
        tmp_path / "packed",
        "--file-column",
        "points",
        "--file-values",
        "x,y",
        "--columns",
        "points,kind",
        "--shapes",
        "points=4,2",
    )
    assert np.array_equal(ndarray(read_tfrecord(tmp_path / "packed")["points"]), points)
    (tmp_path / "1.png").write_bytes(b"text")
    with pytest.raises(TFRecordError, match=r"1\.png: .*image"):
        list(parquet_batches(labels, file_column="photo", **options))
