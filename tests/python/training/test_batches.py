"""`tfrecord_batches()`, `parquet_batches()` and `spark_batches()`."""

import datetime
import gc
import math
import threading
import time
import warnings
from decimal import Decimal

import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from pyspark.ml.linalg import Vectors

from oracle import comparable, example, payloads, run_python, sequence_example, write_records
from random_tables import Generator, dense_vector, nested_leaves
from sparktfrecord import (
    TFRecordWarning,
    parquet_batches,
    spark_batches,
    tfrecord_batches,
    tfrecord_spec,
    write_tfrecord,
)
from sparktfrecord.errors import ArgumentError, DataLossError, SchemaError
from sparktfrecord.schema.types import VECTOR


def listed(value):
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    return value.to_list() if isinstance(value, tf.RaggedTensor) else value.numpy().tolist()


def all_batches(dataset):
    return [tf.nest.map_structure(listed, batch) for batch in dataset]


def rows_of(dataset, name="x"):
    return [row for batch in dataset for row in listed(batch[name])]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_random_tables_give_the_values_that_went_in(seed, batches_of, request):
    generator = Generator(seed)
    schema = generator.table().schema
    rows = [generator.value(pa.struct(schema), in_array=True) for _ in range(11)]
    dataset = batches_of(pa.Table.from_pylist(rows, schema), 4)(3)
    batches = all_batches(dataset)
    assert len(dataset) == len(batches) == 4
    is_exact = request.node.callspec.params["batches_of"] == "parquet"
    for index, row in enumerate(rows):
        for field in schema:
            for name, _, value in nested_leaves(field.name, row[field.name], field.type, False):
                found = batches[index // 3][name][index % 3]
                assert comparable(as_float32(found) if is_exact else found) == comparable(value)


def as_float32(value):
    if isinstance(value, list):
        return [as_float32(item) for item in value]
    return float(np.float32(value)) if isinstance(value, float) else value


def test_other_tools_files_give_what_tensorflow_parses(interop):
    for name in ("gdmix_sparse.tfrecord", "tfx_penguin_train.tfrecord.gz", "hadoop_int64.tfrecord"):
        parsed = tf.io.parse_example(payloads(interop / name), tfrecord_spec(interop / name))
        dataset = tfrecord_batches(interop / name, 1000)
        assert all_batches(dataset) == [{key: listed(one) for key, one in parsed.items()}]


def test_files_with_no_manifest_are_counted(tmp_path):
    write_records(tmp_path / "a", [example(x=[1]), example(x=[2])], "GZIP")
    write_records(tmp_path / "b", [sequence_example({"x": [3]}, {"steps": [[1, 2], [3, 4]]})])
    dataset = tfrecord_batches(tmp_path, 2, fill=0)
    assert len(dataset) == 2
    assert rows_of(dataset) == [1, 2, 3]
    assert rows_of(dataset, "steps") == [[[0, 0], [0, 0]]] * 2 + [[[1, 2], [3, 4]]]


def test_features_label_and_weight_are_chosen_by_name(batches_of):
    open_ = batches_of({"a": [1, 2], "b": [[0.5, 1.5]] * 2, "y": [True, False], "w": [1.0, 2.0]})
    assert all_batches(open_(label="y", weight="w", shuffle=False)) == [
        ({"a": [1, 2], "b": [[0.5, 1.5]] * 2}, [1, 0], [1.0, 2.0])
    ]
    stacked = open_(2, ["b", "a"], ["y", "w"], False, stack=True, drop_remainder=True)
    assert stacked.element_spec[0] == tf.TensorSpec([2, 3], tf.float32)
    assert all_batches(stacked) == [([[0.5, 1.5, 1], [0.5, 1.5, 2]], {"y": [1, 0], "w": [1, 2]})]


def test_stacking_never_changes_a_whole_number_or_takes_text(batches_of):
    open_ = batches_of({"id": [123456789], "name": ["a"], "x": [1.0]})
    with pytest.raises(SchemaError, match=r'"name".*cannot be stacked'):
        open_(stack=True)
    with pytest.raises(tf.errors.OpError, match='"id" holds 123456789, which would become'):
        all_batches(open_(features=["id", "x"], stack=True))


def test_labels_are_numbered_the_same_in_training_and_validation(batches_of):
    training = batches_of({"x": [1, 2, 3], "y": ["c", "a", "b"]})(label="y", shuffle=False)
    assert (training.levels, all_batches(training)[0][1]) == (["a", "b", "c"], [2, 0, 1])
    other = batches_of({"x": [1, 2], "y": ["c", "a"]})
    one_hot = other(label="y", shuffle=False, levels=training.levels, label_encoding="one_hot")
    assert all_batches(one_hot)[0][1] == [[0, 0, 1], [1, 0, 0]]
    with pytest.warns(TFRecordWarning, match="numbered differently"):
        other(label="y")
    with pytest.raises(tf.errors.OpError, match="'c', which is not in `levels`"):
        all_batches(other(label="y", levels=["a"]))
    assert all_batches(other(label="y", shuffle=False, label_encoding="none"))[0][1] == [b"c", b"a"]


def test_levels_in_a_dict_keep_their_numbers(batches_of):
    open_, numbers = batches_of({"x": [1, 2, 3], "y": ["b", "a", "c"]}), {"c": 0, "a": 3, "b": 0}
    dataset = open_(label="y", shuffle=False, levels=numbers)
    assert (dataset.levels, all_batches(dataset)[0][1]) == (numbers, [0, 3, 0])
    one_hot = open_(label="y", shuffle=False, levels=numbers, label_encoding="one_hot")
    assert all_batches(one_hot)[0][1] == [[1, 0, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]]
    for wrong in (-1, 0.5, "b"):
        with pytest.raises(ArgumentError, match="must be whole"):
            open_(label="y", levels={"a": wrong})


@pytest.mark.parametrize("is_factor", [False, True])
def test_a_label_may_have_very_many_levels(batches_of, is_factor):
    numbers = np.random.default_rng(0).permutation(150_000)
    names = pa.array([f"item {number:06}" for number in range(len(numbers))])
    labels = pa.DictionaryArray.from_arrays(numbers, names) if is_factor else names.take(numbers)
    dataset = batches_of({"x": numbers, "y": labels}, 50_000)(50_000, label="y")
    assert len(dataset.levels) == len(numbers)
    for features, found in dataset:
        named = pa.array(dataset.levels).take(found.numpy())
        assert named == names.take(features["x"].numpy())


def test_one_fill_value_leaves_labels_and_weights_alone(batches_of):
    open_ = batches_of({"x": [None, 2], "y": [1, None], "w": [None, 1], "whole": [1, 1]})
    with pytest.raises(DataLossError, match=r'"y" has a missing value.*by name'):
        open_(features="x", label="y", fill=0)
    with pytest.raises(DataLossError, match='"w" has a missing value'):
        open_(features="x", label="whole", weight="w", fill=0)
    fill = {"x": 7, "y": 8, "w": 9}
    named = open_(features="x", label="y", weight="w", shuffle=False, fill=fill)
    assert all_batches(named) == [({"x": [7, 2]}, [1, 8], [9, 1])]


def test_fill_takes_the_place_of_nan_but_not_inside_arrays(batches_of):
    values = pa.array([math.nan, None, 2], pa.float32())
    arrays = pa.array([[math.nan], [1], [2]], pa.list_(pa.float32()))
    open_ = batches_of({"a": values, "b": values, "array": arrays})
    expected = {"a": [-1.0, -1.0, 2.0], "b": [-1.0, -1.0, 2.0], "array": arrays.to_pylist()}
    assert comparable(all_batches(open_(fill=-1))) == comparable([expected])


def test_a_label_is_never_a_feature(batches_of):
    open_ = batches_of({"x": [1], "y": [2]})
    assert all_batches(open_(features=["x", "y"], label="y")) == [({"x": [1]}, [2])]
    with pytest.raises(ArgumentError, match="not a label"):
        open_(features="y", label="y")


def test_a_factor_label_follows_its_levels_and_numbers_can_be_one_hot(batches_of):
    sizes = pa.array(pd.Categorical(["low", "high"], ["low", "unused", "high"]))
    open_ = batches_of({"x": [1, 2], "size": sizes, "grade": [7, 3]})
    dataset = open_(label="size", shuffle=False)
    assert (dataset.levels, all_batches(dataset)[0][1]) == (["low", "unused", "high"], [0, 2])
    dataset = open_(label="grade", shuffle=False, label_encoding="one_hot")
    assert all_batches(dataset)[0][1] == [[0, 1], [1, 0]]


@pytest.mark.parametrize("batch_size", [2, 20_000])
def test_variable_arrays_are_ragged_padded_or_cut(batch_size, batches_of):
    open_ = batches_of({"x": [[1], [2, 3, 4]], "words": [["a", "b"], []], "pair": [[1, 2]] * 2})
    assert isinstance(open_(batch_size).element_spec["x"], tf.RaggedTensorSpec)
    assert all_batches(open_(batch_size, pad="longest", pad_value=-1)) == [
        {"x": [[1, -1, -1], [2, 3, 4]], "words": [[b"a", b"b"], [b"", b""]], "pair": [[1, 2]] * 2}
    ]
    cut = open_(batch_size, pad={"x": 2, "pair": 3})
    assert cut.element_spec["x"].shape == [None, 2]
    assert all_batches(cut) == [
        {"x": [[1, 0], [2, 3]], "words": [[b"a", b"b"], []], "pair": [[1, 2, 0]] * 2}
    ]


def test_rows_of_five_value_labels_are_ragged_or_padded(batches_of):
    boxes = [[[1.0] * 5], [[2.0] * 5, [3.0] * 5]]
    open_ = batches_of({"x": boxes})
    assert rows_of(open_()) == boxes
    assert open_(pad="longest").element_spec["x"].shape == [None, None, 5]
    assert rows_of(open_(pad="longest")) == [[[1] * 5, [0] * 5], boxes[1]]


def test_a_flat_array_takes_a_shape(batches_of):
    open_ = batches_of({"x": [list(range(6)), list(range(12))]})
    frames = np.arange(12).reshape(2, 3, 2).tolist()
    assert rows_of(open_(shapes={"x": (None, 3, 2)})) == [frames[:1], frames]
    with pytest.raises(tf.errors.OpError, match='"x" has 12 values'):
        rows_of(open_(shapes={"x": (3, 2)}))


def test_bucketing_cuts_padding_and_loses_no_row(batches_of):
    lengths = np.random.default_rng(0).integers(1, 100, 1001)
    open_ = batches_of({"x": [[1] * length for length in lengths]})
    dataset = open_(10, shuffle=True, seed=1, pad="longest", bucket_by="x")
    batches = [batch["x"].numpy() for batch in dataset]
    assert len(batches) == len(dataset) == 101
    assert sorted(np.concatenate([batch.sum(1) for batch in batches])) == sorted(lengths)
    assert sum(batch.size for batch in batches) < 1.05 * lengths.sum()
    widths = [batch.shape[1] for batch in batches[:50]]
    assert widths != sorted(widths)


def test_vectors_are_dense_or_sparse(batches_of, tmp_path):
    rows = [dense_vector([1.0, 0, 2]), {"type": 0, "size": 3, "indices": [1], "values": [7.0]}] * 2
    table, expected = {"x": pa.array(rows, VECTOR)}, [[1, 0, 2], [0, 7, 0]] * 2
    write_tfrecord(table, tmp_path / "sparse", vectors="sparse")
    for dataset, spec in [
        (batches_of(table)(3), tf.TensorSpec),
        (batches_of(table)(3, vectors="sparse"), tf.SparseTensorSpec),
        (tfrecord_batches(tmp_path / "sparse", 3), tf.SparseTensorSpec),
        (tfrecord_batches(tmp_path / "sparse", 3, vectors="dense"), tf.TensorSpec),
    ]:
        assert isinstance(dataset.element_spec["x"], spec)
        assert dataset.element_spec["x"].shape[1] == 3
        assert rows_of(dataset) == expected


def test_image_bytes_and_exact_doubles_arrive_whole(tmp_path):
    images = [bytes([index]) * 50_000 + b"\0" for index in range(5)]
    table = {"x": images, "exact": [0.1] * 5, "price": [Decimal("12.34")] * 5}
    write_tfrecord(table, tmp_path, doubles="exact")
    dataset = tfrecord_batches(tmp_path, 2)
    assert rows_of(dataset) == images
    write_tfrecord({"x": images * 50}, tmp_path / "many")
    assert rows_of(tfrecord_batches(tmp_path / "many", 120, drop_remainder=True)) == images * 48
    assert (rows_of(dataset, "exact"), rows_of(dataset, "price")) == ([0.1] * 5, [12.34] * 5)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("features", [["id", "image", "note", "scan"], ["id", "image", "frames"]])
def test_large_values_from_many_files_make_whole_batches(features, shuffle, batches_of):
    random = np.random.default_rng(0)
    table = {
        "id": list(range(23)),
        "image": [random.bytes(300_000) + bytes(size) for size in range(23)],
        "note": ["", *"abcdefghijklmnopqrstuv"],
        "scan": random.integers(0, 9, (23, 50)).tolist(),
        "frames": [[[size] * 3, [7] * size][: size % 3] for size in range(23)],
    }
    batches = list(batches_of(table, rows_per_file=3)(5, features, shuffle=shuffle))
    assert [len(batch["id"]) for batch in batches] == [5, 5, 5, 5, 3]
    order = np.concatenate([batch["id"] for batch in batches]).tolist()
    assert sorted(order) == table["id"]
    table["note"] = [note.encode() for note in table["note"]]
    for name in features:
        parts = [batch[name] for batch in batches]
        lists = [one.to_list() if name == "frames" else one.numpy().tolist() for one in parts]
        assert [row for part in lists for row in part] == [table[name][at] for at in order]


def test_like_columns_keep_their_own_values_fills_and_errors(batches_of):
    table = {"a": [1, None], "b": [None, 4], "c": [5, 6], "s": ["", "x"], "t": ["yz", None]}
    open_batches = batches_of(table, rows_per_file=1)
    (batch,) = open_batches(fill={"a": -1, "b": -2, "t": "?"})
    assert {name: one.numpy().tolist() for name, one in batch.items()} == {
        "a": [1, -1],
        "b": [-2, 4],
        "c": [5, 6],
        "s": [b"", b"x"],
        "t": [b"yz", b"?"],
    }


def test_a_missing_value_among_like_columns_is_named(tmp_path):
    table = pa.table({"a": [1, 2], "b": [3, None]})
    pq.write_table(table, tmp_path / "0", write_statistics=False)
    with pytest.raises(tf.errors.OpError, match='Column "b" has a missing value'):
        list(parquet_batches(tmp_path))


def test_a_missing_value_is_filled_or_an_error_and_never_a_silent_zero(batches_of):
    day = datetime.date(1970, 1, 2)
    table = {
        "count": [1, None],
        "score": [None, 0.5],
        "name": ["a", None],
        "day": [day, None],
        "pair": [None, [1, 2]],
    }
    open_ = batches_of(table)
    for name in table:
        with pytest.raises(
            (DataLossError, tf.errors.OpError), match=f'"{name}" has a missing value'
        ):
            all_batches(open_(features=name))
    with pytest.raises(DataLossError, match='"name" has a missing value'):
        open_(fill=0)
    with pytest.raises(ArgumentError, match=r'0\.5 for "count"'):
        open_(features="count", fill={"count": 0.5})
    fill = {"count": -1, "score": math.nan, "name": "?", "day": 0, "pair": 9}
    assert comparable(all_batches(open_(fill=fill))) == [
        {
            "count": [1, -1],
            "score": ["NaN", 0.5],
            "name": [b"a", b"?"],
            "day": [1, 0],
            "pair": [[9, 9], [1, 2]],
        }
    ]


def test_one_seed_gives_one_order_and_each_epoch_another(batches_of):
    open_ = batches_of({"x": range(5000)}, 700)
    first, again, other = (
        open_(64, shuffle=True, seed=seed, shuffle_bytes=9000) for seed in (1, 1, 2)
    )
    epochs = [rows_of(first) for _ in range(2)]
    assert epochs == [rows_of(again) for _ in range(2)]
    assert epochs[1] != epochs[0] != rows_of(other)
    assert sorted(epochs[0]) == sorted(epochs[1]) == rows_of(open_(64)) == list(range(5000))


def test_data_sorted_by_label_is_mixed_in_bounded_memory(batches_of):
    labels = np.repeat([0, 1, 2, 3], 1500)
    filler = [np.random.default_rng(row).bytes(12_000) for row in range(len(labels))]
    dataset = batches_of({"x": filler, "y": labels}, 1500)(
        200, label="y", seed=0, shuffle_bytes=8 << 20
    )
    assert min(len(set(label.numpy())) for _, label in dataset.take(25)) >= 3


def test_workers_take_disjoint_shards_even_of_one_file(batches_of):
    open_ = batches_of({"x": range(103)})
    shares = [open_(8, shuffle=True, num_shards=5, shard_index=index) for index in range(5)]
    rows = [rows_of(share) for share in shares]
    assert sorted(row for share in rows for row in share) == list(range(103))
    assert {len(share) for share in rows} == {20, 21}


def test_an_empty_table_has_no_batches(batches_of):
    dataset = batches_of({"x": pa.array([], pa.int64())})(shuffle=True)
    assert (len(dataset), list(dataset)) == (0, [])


def test_an_abandoned_epoch_leaves_no_threads(batches_of):
    dataset = batches_of({"x": np.arange(400_000)})(shuffle=True, shuffle_bytes=100_000)
    before = threading.active_count()
    for _ in range(5):
        next(iter(dataset))
    gc.collect()
    deadline = time.monotonic() + 10
    while (left := [t for t in threading.enumerate() if "Dummy" not in t.name])[before:]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


@pytest.mark.slow
def test_python_exits_cleanly_in_the_middle_of_an_epoch(tmp_path):
    write_tfrecord({"x": np.arange(3_000_000)}, tmp_path)
    source = """
        import sys, sparktfrecord
        options = {"shuffle": True, "shuffle_bytes": 10**6}
        batches = sparktfrecord.tfrecord_batches(sys.argv[1], 10_000, **options)
        running = iter(batches.repeat().prefetch(1000))
        print(len(next(running)["x"]))
    """
    assert run_python(source, tmp_path, timeout=30).stdout.strip() == "10000"


def test_keras_fits_in_one_line(batches_of):
    x = np.sort(np.random.default_rng(0).normal(size=600))
    open_ = batches_of({"x": x, "noise": x[::-1] * 0, "y": np.where(x > 0, "up", "down")})
    training, validation = open_(label="y", seed=0, stack=True, validation_split=0.2)
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(2, activation="softmax")])
    model.compile(
        keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    history = model.fit(training, validation_data=validation, epochs=4, verbose=0, shuffle=False)
    assert history.history["val_accuracy"][-1] > 0.9


def test_fit_warns_about_shuffling_only_if_the_batches_are_not_shuffled(tmp_path):
    write_tfrecord({"x": [0.5, 1.5], "y": [1.0, 2.0]}, tmp_path)
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)

    def warns(dataset):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(dataset, verbose=0)
        return any("`shuffle=True`" in str(one.message) for one in caught)

    assert not warns(tfrecord_batches(tmp_path, label="y", stack=True))
    # Older versions of Keras never warn.
    assert warns(tfrecord_batches(tmp_path, label="y", stack=True, shuffle=False)) == warns(
        tf.data.Dataset.from_tensors(([[0.5]], [1.0]))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "Y"}, '`label` names "Y"'),
        ({"shufle": True}, '"shufle" is not an option'),
        ({"pad": {"typo": 3}}, '`pad` names "typo"'),
        ({"batch_size": 0}, "`batch_size`"),
        ({"num_shards": 2, "shard_index": 2}, "counts from 0"),
        ({"validation_split": 0.01}, "leaves one side"),
        ({"bucket_by": "x"}, "`bucket_by`"),
    ],
)
def test_wrong_options_are_named(options, message, tmp_path):
    write_tfrecord({"x": [1], "y": [2]}, tmp_path)
    with pytest.raises(ArgumentError, match=message):
        tfrecord_batches(tmp_path, **options)


def test_a_spark_table_is_cached_once_never_stale_and_cleaned_up(spark, tmp_path):
    def table(value):
        rows = [
            (Vectors.dense(value, 2), "a", datetime.timedelta(1)),
            (Vectors.sparse(2, [], []), "b", None),
        ]
        spark.createDataFrame(rows, ["v.1", "y", "unsupported"]).createOrReplaceTempView("changing")
        return spark.table("changing")

    for value in (1, 5):
        dataset = spark_batches(table(value), 2, "v.1", "y", False, stack=True, cache_dir=tmp_path)
        derived = dataset.prefetch(1)
        del dataset
        gc.collect()
        assert all_batches(derived) == all_batches(derived) == [([[value, 2], [0, 0]], [0, 1])]
        assert len(list(tmp_path.iterdir())) == 1
        del derived
        gc.collect()
        assert list(tmp_path.iterdir()) == []
