"""What the batch job feeds a model: all that it asks for, unchanged, from the model as it is."""

import gc
import json
from decimal import Decimal
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from models import saved, scaling
from oracle import example, write_records
from sparktfrecord import batch_predict, parquet_batches, write_tfrecord
from sparktfrecord.errors import SchemaError
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.model import prepare_model
from sparktfrecord.schema.types import VECTOR
from test_batch_predict import lines, text


@pytest.fixture
def score(tmp_path):
    """Score JSON instances or a path. Return the results, and the errors' reasons."""

    def run(given, model, **options):
        if isinstance(given, list):
            (tmp_path / "in.json").write_text(text(given))
            given = tmp_path / "in.json"
        summary = batch_predict(given, model, tmp_path / "out", **options)
        return lines(summary.result_files), [one["reason"] for one in lines(summary.error_files)]

    return run


def echo(folder, dtype, shape=(None,)):
    return saved(folder, lambda x: {"y": x}, x=(shape, dtype))


def test_inputs_that_keras_named_are_called_by_their_number(score, tmp_path):
    write_tfrecord({"a": [1.0], "b": [2.0], "c": [3.0]}, data := tmp_path / "data")
    single = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    single.export(tmp_path / "exported", verbose=False)
    pair = [keras.Input([1]), keras.Input([1])]
    double = keras.Model(pair, keras.layers.Add()(pair))
    for model, takes in [
        (single, r"input 1 \(float32 \[any, 2\]\)"),
        (tmp_path / "exported", r"input 1 \(float32 \[any, 2\]\)"),
        (double, r"input 1 .*, input 2 "),
    ]:
        with pytest.raises(SchemaError, match=f"takes {takes}.* in order, in `inputs`") as raised:
            score(data, model)
        assert "keras_tensor" not in str(raised.value)
        assert "input_layer" not in str(raised.value)
    assert score(data, double, inputs=["a", "c"]) == ([{"prediction": [4.0]}], [])


def test_one_text_input_takes_its_own_member_or_feature(score, tmp_path):
    model, expected = echo(tmp_path / "model", tf.string), ([{"y": "a"}, {"y": "b"}], [])
    write_tfrecord({"id": [1, 2], "x": ["a", "b"]}, tmp_path / "ours")
    theirs = write_records(tmp_path / "theirs", [example(id=[1], x=[one]) for one in (b"a", b"b")])
    framed = write_records(tmp_path / "framed", [b'{"x": "a"}', b'{"x": "b"}'])
    for given in ([{"id": 1, "x": "a"}, {"x": "b"}], tmp_path / "ours", theirs, framed):
        assert score(given, model) == expected
    assert score([{"id": 1}], model) == ([{"y": '{"id": 1}'}], [])


def parsing(name):
    return {name: tf.io.FixedLenFeature([], tf.float32, 0.0)}


def test_every_parser_in_a_graph_gets_its_features(score, tmp_path):
    def both(records):
        a, b = (tf.io.parse_example(records, parsing(name))[name] for name in "ab")
        return {"y": a + b}

    model = saved(tmp_path / "model", both, records=([None], tf.string))
    assert score([{"a": 1, "b": 2}], model) == ([{"y": 3}], [])


def test_a_feature_that_only_late_records_have_is_fed(score, tmp_path):
    def scaled(records, x):
        return {"y": x + tf.io.parse_example(records, parsing("late") | parsing("x"))["late"]}

    given = write_records(
        tmp_path / "in", [example(x=[1.0])] * 150 + [example(x=[1.0], late=[5.0])]
    )
    model = saved(tmp_path / "model", scaled, records=([None], tf.string), x=([None], tf.float32))
    assert score(given, model) == ([{"y": 1}] * 150 + [{"y": 6}], [])
    results, errors = score(given, scaling(tmp_path / "plain", 2), inputs="late")
    assert (results, len(errors)) == ([{"y": 10}], 150)


def test_a_decimal_is_the_same_float_as_in_training(score, tmp_path):
    pq.write_table(pa.table({"x": [Decimal("0.10")]}), file := tmp_path / "in.parquet")
    (batch,) = parquet_batches(file, doubles="round")
    (result,), _ = score(file, echo(tmp_path / "model", tf.float32))
    assert np.float32(result["y"]) == batch["x"].numpy()[0] == np.float32(0.1)


def test_a_json_value_is_unchanged_or_its_records_error(score, tmp_path):
    integers = echo(tmp_path / "integers", tf.int64, [None, 2])
    assert score([[2**53 + 1, 1.0]], integers) == ([{"y": [2**53 + 1, 1]}], [])
    floats = echo(tmp_path / "floats", tf.float32)
    instances = [
        {"id": 0.5, "x": 1},
        {"id": "007", "x": 1},
        {"id": 2, "x": 1e300},
        {"id": 3, "x": 1},
    ]
    results, errors = score(instances, floats, key_columns="id")
    assert [result["id"] for result in results] == [0.5, 3]
    assert ['The key "id"' in errors[0], "would become infinite" in errors[1]] == [True, True]


def test_iso_dates_and_times_are_the_numbers_that_records_hold(score, tmp_path):
    times = ["1970-01-03", "1970-01-01T00:00:01.500Z", "1970-01-01T01:00:02+01:00", "soon", "7"]
    results, errors = score(times, echo(tmp_path / "model", tf.int64))
    assert ([result["y"] for result in results], len(errors)) == ([2, 1_500_000, 2_000_000], 2)


def test_a_large_integer_in_a_samples_file_is_never_rounded(tmp_path):
    pq.write_table(pa.table({"x": [2**53 + 1]}), file := tmp_path / "sample.parquet")
    with pytest.raises(Exception, match=r"sample\.parquet holds a whole number"):
        list(parquet_batches({"path": [str(file)]}, file_column="path", file_values="x"))


def test_wide_sparse_vectors_are_made_dense_a_batch_at_a_time(score, tmp_path):
    size, rows = 2**18, 1100
    vectors = [{"type": 0, "size": size, "indices": [row], "values": [2.0]} for row in range(rows)]
    pq.write_table(pa.table({"x": pa.array(vectors, VECTOR)}), file := tmp_path / "in.parquet")
    batch = next(iter(parquet_batches(file, 16, stack=True)))
    assert (batch.shape, float(tf.reduce_sum(batch))) == ((16, size), 32)
    model = saved(
        tmp_path / "model", lambda x: {"y": tf.argmax(x, 1)}, x=([None, size], tf.float32)
    )
    assert score(file, model) == ([{"y": row} for row in range(rows)], [])


@pytest.mark.parametrize(("escapes", "key"), [(True, "'-abc"), (False, "-abc")])
def test_the_guard_against_formulas_can_be_turned_off(escapes, key, tmp_path):
    (tmp_path / "in").write_text(json.dumps({"id": "-abc", "x": 1}))
    options = {"output_file_format": "csv", "key_columns": "id", "escape_formulas": escapes}
    summary = batch_predict(
        tmp_path / "in", scaling(tmp_path / "model", 2), tmp_path / "out", **options
    )
    assert Path(summary.result_files[0]).read_text() == f'"{key}",2\n'


def test_a_live_model_is_scored_as_it_is_now(score):
    lookup, scale = keras.layers.StringLookup(vocabulary=["a", "b"]), keras.layers.Rescaling(1.0)
    model = keras.Sequential([keras.Input([1], dtype="string", name="x"), lookup, scale])

    def export():
        return prepare_model(model, "serve", None, Resolver()).folder

    assert score([{"x": "a"}], model)[0] == [{"prediction": [1]}]
    assert export() == (first := export())
    lookup.set_vocabulary(["b", "a"])
    assert score([{"x": "a"}], model)[0] == [{"prediction": [2]}]
    scale.scale = 10.0
    assert score([{"x": "a"}], model)[0] == [{"prediction": [20]}]
    gc.collect()
    assert (first.exists(), export().exists()) == (False, True)
