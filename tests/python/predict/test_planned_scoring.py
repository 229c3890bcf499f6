"""Scoring with a plan: exported models, classes, and models whose plan was forgotten."""

import importlib.util
import math
from pathlib import Path

import keras
import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from command_line import run
from models import saved
from oracle import examples, run_python
from sparktfrecord import (
    TFRecordWarning,
    batch_predict,
    export_model,
    keras_inputs,
    tfrecord_batches,
    write_tfrecord,
)
from sparktfrecord.errors import (
    ArgumentError,
    ModelError,
    PathError,
    PathExistsError,
    SchemaError,
    SetupError,
)
from sparktfrecord.files.locations import Location
from test_batch_predict import lines, text

TABLE = {
    "id": [1, 2, 3],
    "Sepal.Length": [1.0, None, 3.0],
    "home town": ["a", "b", None],
    "seen": [[1], [1, 2, 3], []],
    "y": ["cat", "Dog", "dog"],
}


@pytest.fixture
def data(tmp_path):
    write_tfrecord(TABLE, tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def score(data, tmp_path):
    def scored(model, given=data, **options):
        summary = batch_predict(given, model, tmp_path / "out", **options)
        assert summary.errors == 0
        return lines(summary.result_files)

    return scored


def training(data, **options):
    steps = {"impute": "mean", "normalize": True, "encode": True, "pad": 2, "shuffle": False}
    features = ["Sepal.Length", "home town", "seen"]
    return tfrecord_batches(data, features=features, label="y", **steps | options)


def classifier(batches, units=3, activation="softmax"):
    keras.utils.set_random_seed(0)
    inputs = keras_inputs(batches)
    hidden = keras.layers.Dense(4, "sigmoid")(keras.layers.Concatenate()(list(inputs.values())))
    return keras.Model(inputs, keras.layers.Dense(units, activation)(hidden))


def test_an_exported_model_needs_no_argument(data, score, tmp_path):
    batches = training(data)
    model = classifier(batches)
    export_model(model, folder := tmp_path / "model", batches)
    batches.plan.save(tmp_path / "plan.json")
    model.save(tmp_path / "model.keras")
    expected = score(model, plan=batches)
    predicted = model.predict(batches, verbose=0)
    np.testing.assert_allclose([one["prediction"] for one in expected], predicted, rtol=1e-5)
    assert score(folder) == score(tmp_path / "model.keras", plan=folder) == expected
    flags = ["--input_file_patterns", data, "--output_result_prefix", tmp_path / "cli"]
    run(
        "predict", *flags, "--model_dir", tmp_path / "model.keras", "--plan", tmp_path / "plan.json"
    )
    assert lines(tmp_path.glob("cli-*")) == expected

    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    assert set(serve.structured_input_signature[1]) == {"Sepal_Length", "home_town", "seen"}


def test_an_export_replaces_a_model_whole_and_only_on_request(data, score, tmp_path, monkeypatch):
    batches, folder = training(data), tmp_path / "model"
    export_model(classifier(batches), folder, batches)
    before, other = score(folder), classifier(batches, activation=None)
    with pytest.raises(PathExistsError, match="Set `overwrite`"):
        export_model(other, folder, batches)
    move = Location.move_to

    def failing(source, target):
        if target.name == "saved_model.pb" and source.name.isdecimal() and not failed:
            failed.append(target)
            raise PathError("The disk failed.")
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(PathError, match="disk failed"):
        failed = []
        patch.setattr(Location, "move_to", failing)
        export_model(other, folder, batches, overwrite=True)
    assert score(folder) == before
    export_model(other, folder, batches, overwrite=True)
    assert score(folder) == score(other, plan=batches) != before
    assert not list(folder.glob(".*"))


def test_a_model_exports_to_a_bucket(data, score, s3_endpoint):
    batches, path = training(data), f"s3://bucket/planned?endpoint_override={s3_endpoint}"
    export_model(model := classifier(batches), path, batches)
    assert score(path) == score(model, plan=batches)


@pytest.mark.parametrize("activation", ["softmax", None, "log_softmax"])
def test_scores_become_classes(activation, data, score):
    batches = training(data)
    results = score(classifier(batches, 3, activation), plan=batches)
    expected = classifier(batches).predict(batches, verbose=0)
    # Spark takes names that differ only in letter case for one.
    names = ["probability_Dog", "probability_cat", "probability_dog_2"]
    np.testing.assert_allclose([[one[name] for name in names] for one in results], expected, 1e-5)
    assert [one["predicted_label"] for one in results] == [
        batches.levels[at] for at in expected.argmax(1)
    ]


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_one_score_is_for_the_second_level(activation, data, score):
    batches = training(data, levels={"dog": 1, "Dog": 1, "cat": 0})
    results = score(classifier(batches, 1, activation), plan=batches)
    expected = classifier(batches, 1, "sigmoid").predict(batches, verbose=0)[:, 0]
    np.testing.assert_allclose([one["probability_dog"] for one in results], expected, 1e-5)
    np.testing.assert_allclose([one["probability_cat"] for one in results], 1 - expected, 1e-5)
    assert [one["predicted_label"] == "dog" for one in results] == (expected > 0.5).tolist()


def test_an_average_of_softmaxes_is_a_probability_and_other_outputs_have_no_classes(data, score):
    batches = training(data)
    inputs = keras_inputs(batches)
    ensemble = keras.Model(
        inputs, keras.layers.Average()([classifier(batches)(inputs) for _ in "ab"])
    )
    for result in score(ensemble, plan=batches):
        assert result["probability_Dog"] == result["prediction"][0]
    with pytest.warns(TFRecordWarning, match='no classes for "y"'):
        assert list(score(classifier(batches, 5), plan=batches)[0]) == ["prediction"]


def test_each_of_several_labels_has_its_classes_in_its_own_type(data, score):
    batches = tfrecord_batches(
        data, features="seen", label=["id", "y"], pad=2, label_encoding="index"
    )
    inputs = keras_inputs(batches)
    heads = {
        name: keras.layers.Dense(3, kernel_initializer="zeros")(inputs["seen"])
        for name in ("id", "y")
    }
    result = score(keras.Model(inputs, heads), plan=batches)[0]
    assert (result["predicted_id"], result["predicted_y"]) == (1, "Dog")
    assert result["probability_id_3"] == pytest.approx(1 / 3)


def test_a_live_model_is_not_scored_without_the_steps_it_was_trained_with(data, score):
    batches = tfrecord_batches(data, features="seen", label="id", pad=5)
    seen = keras.Input([None], dtype="int64", name="seen")
    model = keras.Model(seen, keras.ops.sum(keras.ops.ones_like(seen), axis=1))
    with pytest.raises(ArgumentError, match=r'"seen": padded or cut to its first 5.*as `plan`'):
        score(model)
    assert [one["prediction"] for one in score(model, plan=batches)] == [5, 5, 5]
    assert [one["prediction"] for one in score(model, plan=False)] == [1, 3, 0]


def test_plain_stacking_needs_no_plan_but_its_order(score, tmp_path):
    write_tfrecord({"a": [1], "b": [2]}, pairs := tmp_path / "pairs")
    batches = tfrecord_batches(pairs, stack=True)
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    assert score(model, pairs, inputs=["a", "b"]) == score(model, pairs, plan=batches)
    with pytest.raises(ArgumentError, match="they stack a, b, in that order"):
        score(model, pairs, inputs=["b", "a"])
    with pytest.raises(SchemaError, match="give those as `plan`"):
        score(model, pairs)
    wider = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    with pytest.raises(SchemaError, match=r"the shape \[batch, 2\], but the model takes"):
        score(wider, pairs, plan=batches)


def test_only_the_columns_that_the_model_takes_are_needed(data, tmp_path):
    batches = tfrecord_batches(data, label="y", encode=True, fill={"Sepal.Length": 0})
    inputs = {
        name: one for name, one in keras_inputs(batches).items() if name in ("id", "home town")
    }
    model = keras.Model(
        inputs, keras.layers.Dense(3)(keras.layers.Concatenate()([*inputs.values()]))
    )
    given = [{"ID": 1, "home town": "new"}, {"ID": 2}, {"home town": "a"}, {"ID": "x"}, {"ID": 0.5}]
    (tmp_path / "in").write_text(text(given))
    summary = batch_predict(tmp_path / "in", model, tmp_path / "out", plan=batches)
    assert summary.results == 2
    assert sorted((one["position"], one["reason"]) for one in lines(summary.error_files)) == [
        (3, 'It has no value for "id".'),
        *[(line, '"ID" must be int64, as it was in training.') for line in (4, 5)],
    ]
    (tmp_path / "in").write_text(text([{"id": 1, "hometown": "a"}]))
    with pytest.warns(TFRecordWarning, match='but not "home town"'):
        batch_predict(tmp_path / "in", model, tmp_path / "out", plan=batches)


def test_results_can_be_examples_in_input_order(tmp_path):
    ids = list(range(50_000))
    write_tfrecord(
        {"id": ids, "x": [0.5 * one for one in ids]}, tmp_path / "in", max_records_per_file=7000
    )
    model = saved(tmp_path / "model", lambda x: {"y": x * 2}, x=([None, 1], tf.float32))
    options = {"output_file_format": "tfrecord", "key_columns": "id"}
    summary = batch_predict(tmp_path / "in", model, tmp_path / "results" / "out", **options)
    found = [one for file in summary.result_files for one in examples(Path(file))]
    assert found == [{"id": [one], "y": [one]} for one in ids]
    with pytest.raises(SchemaError, match='key "x" holds doubles'):
        batch_predict(tmp_path / "in", model, tmp_path / "out", **options | {"key_columns": "x"})


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_models_of_other_backends_are_scored(backend, data, tmp_path):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    source = """
        import sys
        import sparktfrecord, keras, numpy as np

        class Squared(keras.layers.Layer):
            def call(self, x):
                return keras.ops.square(x)

        data, folder = sys.argv[1:]
        model = keras.Sequential([keras.Input([1], name="id"), keras.layers.Dense(1), Squared()])
        model.set_weights([np.full((1, 1), 2), np.zeros(1)])
        plain = keras.Sequential([keras.Input([1], name="id"), model.layers[0]])
        plain.save(f"{folder}/plain.keras")
        for name, given in (("live", model), ("file", f"{folder}/plain.keras")):
            target = f"{folder}/{name}"
            sparktfrecord.batch_predict(data, given, target, output_file_format="parquet")
    """
    run_python(source, data, tmp_path, KERAS_BACKEND=backend)
    for name, expected in (("live", [4, 16, 36]), ("file", [2, 4, 6])):
        (file,) = tmp_path.glob(f"{name}-*")
        assert pq.read_table(file)["prediction"].to_pylist() == expected


def test_a_custom_operation_names_its_library_which_is_imported_on_request(
    score, tmp_path, monkeypatch
):
    model = saved(tmp_path / "model", lambda id: {"y": tf.math.log1p(id)}, id=([None], tf.float32))
    (tmp_path / "own_operations.py").write_text("open(__file__ + '.imported', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    assert score(model, op_libraries="own_operations")[0]["y"] == pytest.approx(math.log(2))
    assert (tmp_path / "own_operations.py.imported").exists()
    with pytest.raises(SetupError, match='`op_libraries` names "absent_operations"'):
        score(model, op_libraries="absent_operations")
    graph = Path(model, "saved_model.pb")
    graph.write_bytes(graph.read_bytes().replace(b"Log1p", b"IO>Op"))
    with pytest.raises(ModelError, match=r'operation "IO>Op".*Name "tensorflow_io"'):
        score(model)
