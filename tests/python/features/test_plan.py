"""The feature plan: what it learns, what it does to rows, and its file."""

import datetime
import json
import math
import warnings
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from sparktfrecord import keras_inputs, tfrecord_batches, write_tfrecord
from sparktfrecord.errors import ArgumentError, DataLossError, LimitError, SchemaError
from sparktfrecord.features import arrays, learning

STORED = Path(__file__).parents[1] / "stored" / "plan-v1.json"


def day(number):
    return datetime.date(2024, 1, number)


MESSY = {
    "age": [10.0, None, 20.0, math.nan, 60.0],
    "visits": [1, 2, None, 2, 6],
    "day": [day(1), None, day(2), day(9), day(9)],
    "city": ["b", "a", None, "a", "c"],
    "seen": [[1, 2, 3], [], None, [4], [5, 6]],
    "y": ["no", "yes", "no", "no", "yes"],
}
STEPS = {
    "label": "y",
    "impute": "median",
    "normalize": "age",
    "encode": ["city", "seen"],
    "hash_buckets": {"seen": 1000},
    "pad": 2,
    "truncate": "start",
    "stack": {"numbers": ["age", "visits"]},
}


def joined(dataset):
    """Return all of a dataset's batches as one, in lists."""
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0).numpy().tolist(), *dataset)


@pytest.mark.parametrize(
    ("method", "age", "visits", "day_number", "dtype"),
    [
        ("mean", 30, 2.75, 5, tf.float32),
        ("median", 20, 2, 2, tf.int64),
        ("mode", 10, 2, 9, tf.int64),
    ],
)
def test_missing_values_and_nan_are_imputed(method, age, visits, day_number, dtype, batches_of):
    dataset = batches_of(MESSY, 2)(features=["age", "visits", "day"], impute=method)
    found = joined(dataset)
    assert found["age"] == [10, age, 20, age, 60]
    assert (found["visits"], dataset.element_spec["visits"].dtype) == ([1, 2, visits, 2, 6], dtype)
    assert found["day"][1] == (day(day_number) - datetime.date(1970, 1, 1)).days
    assert dataset.plan.fills == {"age": age, "visits": visits, "day": day(day_number)}


def test_fill_and_impute_share_the_columns(batches_of):
    open_ = batches_of(MESSY)
    chosen = ["age", "visits", "day", "city"]
    fills = open_(features=chosen, impute="mean", fill={"day": day(3), "city": "?"}).plan.fills
    assert fills == {"age": 30, "visits": 2.75, "day": day(3), "city": "?"}
    assert open_(features=chosen, impute="median", fill="?").plan.fills["city"] == "?"
    assert open_(features="city", impute="mode").plan.fills == {"city": "a"}
    assert open_(features="day", fill={"day": "2024-01-04"}).plan.fills == {"day": day(4)}
    assert joined(open_(features="visits", fill={"visits": 2.5}, stack=True))[2] == [2.5]
    with pytest.raises(DataLossError, match='"city" has a missing value'):
        open_(features=chosen, impute="mean")


def test_a_mean_never_rounds_large_whole_numbers(batches_of):
    large = [2**40 + 1, None, 2**40 + 2]
    assert joined(batches_of({"x": large})(impute="mean"))["x"] == [large[0], 2**40 + 1.5, large[2]]


def test_normalizing_gives_what_numpy_does(batches_of):
    random = np.random.default_rng(0)
    numbers = random.normal(5, 3, 1000).astype(np.float32)
    times = 1_700_000_000_000_000 + random.integers(0, 10**9, 1000)
    pairs = random.normal([0, 100], [1, 9], (1000, 2)).astype(np.float32)
    table = {"x": numbers, "at": times, "pair": pairs.tolist(), "same": [0.1] * 1000}
    found = joined(batches_of(table | {"ids": [[1, 2]] * 1000}, 300)(normalize=True))
    for name, values in (("x", numbers), ("at", times - times.min()), ("pair", pairs)):
        values = values.astype(np.float64)
        expected = (values - values.mean(0)) / values.std(0, ddof=1)
        np.testing.assert_allclose(found[name], expected, atol=1e-6)
    np.testing.assert_allclose(found["same"], 0, atol=1e-12)
    assert found["ids"][0] == [1, 2]


def test_ids_go_by_count_and_zero_is_missing_or_unseen(batches_of):
    open_ = batches_of(MESSY, 2)
    training = open_(features=["city", "age"], encode=["city", "age"], fill="ignored")
    assert joined(training) == {"city": [2, 1, 0, 1, 3], "age": [1, 0, 2, 0, 3]}
    assert training.plan.vocabularies == {"city": ["a", "b", "c"], "age": [10, 20, 60]}
    assert training.plan.vocabulary_sizes == {"city": 4, "age": 4}
    other = batches_of({"city": ["new", "c"], "age": [20, 21]})(plan=training)
    assert joined(other) == {"city": [0, 3], "age": [2, 0]}
    for options, expected in [
        ({"max_vocabulary": 2}, [2, 1, 0, 1, 0]),
        ({"min_count": {"city": 2}}, [0, 1, 0, 1, 0]),
        ({"fill": {"city": "c"}}, [3, 1, 2, 1, 2]),
        ({"impute": {"city": "mode"}}, [2, 1, 1, 1, 3]),
    ]:
        assert joined(open_(features="city", encode=True, **options))["city"] == expected


def test_hashing_spreads_values_over_its_buckets(batches_of):
    words = [f"word {number}" for number in range(4000)]
    dataset = batches_of({"x": [None, *words, *words]})(1000, encode=True, hash_buckets=8)
    missing, *ids = joined(dataset)["x"]
    assert (missing, ids[:4000], dataset.plan.vocabulary_sizes) == (0, ids[4000:], {"x": 9})
    assert np.bincount(ids)[0] == 0 and np.bincount(ids)[1:].min() > 850


def test_a_large_vocabulary_is_exact_and_has_a_limit(batches_of, monkeypatch):
    numbers = np.random.default_rng(0).permutation(300_000)
    open_ = batches_of({"x": pa.array(numbers + 10**6).cast(pa.string())}, 100_000)
    assert joined(open_(50_000, encode=True))["x"] == (numbers + 1).tolist()
    monkeypatch.setattr(learning, "MAX_DISTINCT_VALUES", 1000)
    with pytest.raises(LimitError, match=r'"x" has over 1,000 distinct.*hash_buckets'):
        open_(encode=True)


def test_a_median_of_many_values_is_close_and_the_same_in_any_order(batches_of):
    values = np.random.default_rng(0).lognormal(3, 2, 400_000).astype(np.float32)
    first, second = (
        batches_of({"x": order}, 90_000)(impute="median").plan.fills["x"]
        for order in (values, np.sort(values))
    )
    assert first == second == pytest.approx(np.median(values), rel=1e-3)


def test_only_training_rows_teach_and_every_worker_learns_the_same(batches_of):
    table = {"x": np.arange(100.0) ** 2, "id": np.arange(100), "word": list(map(str, range(100)))}
    options = {"normalize": "x", "encode": True, "validation_split": 0.3}
    open_ = batches_of(table, 30)
    training, validation = open_(**options)
    rows = joined(training)["id"]
    assert training.plan.means["x"] == pytest.approx(table["x"][rows].mean())
    assert set(joined(validation)["word"]) == {0}
    share, _ = open_(**options, num_shards=3, shard_index=1)
    assert repr(share.plan) == repr(training.plan)


@pytest.mark.parametrize("batch_size", [2, 1000])
def test_truncating_at_the_start_keeps_the_latest(batch_size, batches_of):
    table = {"x": [[1, 2, 3], [4], []], "words": [["a", "b", "c"], [], ["d"]]}
    found = joined(batches_of(table)(batch_size, pad=2, truncate="start", pad_value={"words": "-"}))
    assert found == {
        "x": [[2, 3], [4, 0], [0, 0]],
        "words": [[b"b", b"c"], [b"-"] * 2, [b"d", b"-"]],
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("pad", ["longest", 2])
def test_padding_is_tensorflows_even_in_small_parts(seed, pad, batches_of, monkeypatch):
    monkeypatch.setattr(arrays, "_MAX_MADE_VALUES", 40 if seed % 2 else 10**6)
    random = np.random.default_rng(seed)

    def rows(depth, count):
        sizes = random.integers(0, 4, count)
        return [rows(depth - 1, size) for size in sizes] if depth else sizes.tolist()

    table = {f"depth{depth}": rows(depth, 41) for depth in (1, 2, 3)}
    open_ = batches_of(table, 15)
    for ragged, padded in zip(open_(3), open_(3, pad=pad, pad_value=-1), strict=True):
        for name, tensor in ragged.items():
            shape = [None, None if pad == "longest" else pad, *[None] * (tensor.shape.rank - 2)]
            kept = tensor if pad == "longest" else tensor[:, :pad]
            np.testing.assert_array_equal(
                padded[name], kept.to_tensor(-1, shape=shape), strict=True
            )


def test_groups_padded_arrays_and_labels_stack(batches_of):
    open_ = batches_of(
        {"a": [1, 2], "seen": [[5], [6, 7, 8]], "t": ["u", "v"], "p": [3, 4], "q": [5, 6]}
    )
    options = {"label": ["p", "q"], "shuffle": False, "pad": 2}
    grouped = open_(stack={"numbers": ["seen", "a"], "targets": ["q", "p"]}, **options)
    features = {"numbers": [[5, 0, 1], [6, 7, 2]], "t": [b"u", b"v"]}
    assert joined(grouped) == (features, [[5, 3], [6, 4]])
    assert grouped.plan.stacked_columns["numbers"] == ["seen[0]", "seen[1]", "a"]
    whole = open_(features=["a", "seen"], stack="all", **options)
    assert joined(whole) == ([[1, 5, 0], [2, 6, 7]], [[3, 5], [4, 6]])


def test_batches_print_their_rows_steps_tensors_and_levels(batches_of):
    assert repr(batches_of(MESSY)(2, **STEPS)).splitlines() == [
        "Batches of 2: 5 rows in 3 steps, shuffled",
        "tensor    role     type     shape       steps",
        "numbers   feature  float32  [batch, 2]",
        "  age                                   missing is 20 (median); normalized from mean 30, "
        "sd 26.46",
        "  visits                                missing is 2 (median)",
        "day       feature  int64    [batch]     missing is 2024-01-02 (median)",
        "city      feature  int64    [batch]     4 ids",
        "seen      feature  int64    [batch, 2]  1,001 ids by hashing; padded or cut to its last 2",
        'y         label    int64    [batch]     levels 0 = "no", 1 = "yes"',
    ]


def test_a_plan_prepares_other_data_from_batches_or_its_file(batches_of, tmp_path):
    open_ = batches_of(MESSY)
    training = open_(shuffle=False, **STEPS)
    training.plan.save(file := tmp_path / "plan.json")
    for plan in (training, (training, training), training.plan, file):
        assert joined(open_(plan=plan)) == joined(training)
    unlabelled = {name.upper(): values[3:] for name, values in MESSY.items() if name != "y"}
    expected = {name: values[3:] for name, values in joined(training)[0].items()}
    assert joined(batches_of(unlabelled)(plan=file)) == expected


def test_a_stored_plan_gives_the_same_tensors_for_good(batches_of):
    features, labels = joined(batches_of(MESSY)(plan=STORED))
    assert labels == [0, 1, 0, 0, 1]
    np.testing.assert_allclose(features.pop("numbers")[0], [-20 / 700**0.5, 1])
    assert features == {
        "day": [19723, 19724, 19724, 19731, 19731],
        "city": [2, 1, 0, 1, 3],
        "seen": [[823, 541], [0, 0], [0, 0], [163, 0], [54, 301]],
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"city": None}, 'needs the column "city"'),
        ({"city": [1] * 5}, '"city" is int64, but the plan was made for string'),
        ({"day": [datetime.datetime(2024, 1, 1)] * 5}, '"day" is timestamp_ntz'),
        ({"seen": [1] * 5}, "made for array<int64>"),
    ],
)
def test_data_that_a_plan_would_misread_is_refused(change, message, batches_of):
    other = {name: values for name, values in (MESSY | change).items() if values}
    with pytest.raises(SchemaError, match=message):
        batches_of(other)(plan=STORED)


def test_arrays_of_another_shape_are_never_poured_into_the_plans(batches_of):
    plan = batches_of({"x": [[[1, 2, 3], [4, 5, 6]]]})()
    with pytest.raises(tf.errors.OpError, match="an inner array of 2 values"):
        list(batches_of({"x": [[[1, 2], [3, 4], [5, 6]]]})(plan=plan))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not a plan"),
        ("[1]", "is not a plan"),
        (STORED.read_text()[:900], "is damaged"),
        (json.dumps(json.loads(STORED.read_text()) | {"version": 2}), "newer"),
    ],
    ids=["empty", "other", "cut", "newer"],
)
def test_a_file_that_is_no_plan_is_named(content, message, tmp_path):
    (tmp_path / "plan").write_text(content)
    with pytest.raises(ArgumentError, match=message):
        keras_inputs(tmp_path / "plan")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"impute": "average"}, "`impute` must be one of"),
        ({"impute": {"city": "mean"}}, 'no mean. Use "mode"'),
        ({"impute": {"y": "mode"}}, "is a label"),
        ({"impute": {"age": "mean"}, "fill": {"age": 0}}, "both name"),
        ({"normalize": "city"}, "does not hold dense numbers"),
        ({"normalize": "age", "encode": "age"}, "which is encoded"),
        ({"encode": "town"}, '`encode` names "town"'),
        ({"encode": {"city": 5}}, "Sizes go in `max_vocabulary`"),
        ({"max_vocabulary": 5}, "needs `encode`"),
        ({"encode": True, "hash_buckets": 5, "min_count": 2}, "would be hashed"),
        ({"truncate": "start"}, "a length in `pad`"),
        ({"stack": {"all": ["age", "y"]}}, "and not both"),
        ({"stack": {"city": ["age"]}}, "has a column's name"),
        ({"stack": ["age"]}, "each have a name"),
        ({"plan": STORED, "encode": True}, "already settles `encode`"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, message, tmp_path):
    write_tfrecord(MESSY, tmp_path)
    with pytest.raises(ArgumentError, match=message):
        tfrecord_batches(tmp_path, label="y", **options)


def test_a_column_with_no_values_has_nothing_to_impute(batches_of):
    with pytest.raises(DataLossError, match='"x" has no value in the training rows'):
        batches_of({"x": pa.array([None], pa.float32())})(impute="median")


def test_the_obvious_model_takes_its_own_columns_and_no_others(batches_of):
    table = {
        "a": [1.0, 2],
        "image": [{"height": 10}, {"height": 20}],
        "z": [100.0, 200],
        "y": [0, 1],
    }
    dataset = batches_of(table)(label="y", shuffle=False)
    inputs = keras_inputs(dataset)
    assert [one.name for one in inputs.values()] == ["a", "image_height", "z"]
    del inputs["a"]
    total = keras.layers.Dense(1, kernel_initializer="ones")
    with warnings.catch_warnings(record=True) as caught:
        model = keras.Model(inputs, total(keras.layers.Concatenate()(list(inputs.values()))))
        assert model.predict(dataset, verbose=0).tolist() == [[110], [220]]
    assert not [one for one in caught if "must match the names" in str(one.message)]


def test_inputs_match_every_kind_of_tensor(batches_of):
    training = batches_of(MESSY)(2, **STEPS)
    inputs = keras_inputs(training)
    assert {name: (one.shape, one.dtype) for name, one in inputs.items()} == {
        "numbers": ((None, 2), "float32"),
        "day": ((None, 1), "int64"),
        "city": ((None, 1), "int64"),
        "seen": ((None, 2), "int64"),
    }
    embedded = [
        keras.layers.Flatten()(keras.layers.Embedding(size, 2)(inputs[name]))
        for name, size in training.plan.vocabulary_sizes.items()
    ]
    hidden = keras.layers.Concatenate()([inputs["numbers"], *embedded])
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(hidden))
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    losses = model.fit(training, epochs=15, verbose=0, shuffle=False).history["loss"]
    assert losses[-1] < losses[0] / 2
