"""`tfrecord_dataset()`, `tfrecord_spec()`, `tfrecord_info()` and TensorFlow Metadata."""

import datetime

import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from oracle import as_features, column, example, present_features, run_python, shards, write_records
from sparktfrecord import (
    read_tfrecord,
    tfrecord_dataset,
    tfrecord_info,
    tfrecord_schema,
    tfrecord_spec,
    write_tfrecord,
)
from sparktfrecord.errors import SchemaError

TABLE = pa.table(
    {
        "id": [1, 2],
        "maybe": [0.5, None],
        "name": ["a", "b"],
        "day": [datetime.date(2024, 1, 1)] * 2,
        "pair": [[1.0, 2.0], [3.0, 4.0]],
        "one": [[True], [False]],
        "tokens": [[1], []],
        "grid": [[[1, 2]], [[3, 4], [5, 6]]],
    }
)


@pytest.fixture
def mixed(tmp_path):
    for index, compression in enumerate(["none", "gzip", "zlib"]):
        write_tfrecord(
            {"x": [2 * index, 2 * index + 1]}, tmp_path, mode="append", compression=compression
        )
    return tmp_path


def numbers(dataset):
    spec = {"x": tf.io.FixedLenFeature([], tf.int64)}
    return [int(tf.io.parse_single_example(record, spec)["x"]) for record in dataset]


def test_the_dataset_takes_every_form_of_path_and_knows_its_length(mixed, monkeypatch):
    monkeypatch.delattr("sparktfrecord.tfrecord.shards.detect")
    files = [str(file) for file in shards(mixed)]
    for path in (
        mixed,
        f"{mixed}/part-*",
        files,
        np.array(files),
        tf.constant(files),
        tf.constant(str(mixed)),
    ):
        dataset = tfrecord_dataset(path)
        assert (len(dataset), numbers(dataset)) == (6, list(range(6)))
    assert len(tfrecord_dataset(files[1]).batch(1)) == 2
    assert numbers(tfrecord_dataset(mixed, num_parallel_reads=3, buffer_size=1024)) == [
        0,
        2,
        4,
        1,
        3,
        5,
    ]


def test_the_dataset_takes_names_known_only_at_run_time(mixed):
    files = tf.data.Dataset.list_files(f"{mixed}/*", shuffle=False)
    assert numbers(files.flat_map(tfrecord_dataset)) == list(range(6))
    assert numbers(tfrecord_dataset(files)) == list(range(6))


def test_other_files_have_their_compression_found_and_no_length(tmp_path):
    dataset = tfrecord_dataset(write_records(tmp_path / "data", [example(x=[7])], "GZIP"))
    assert (dataset.cardinality(), numbers(dataset)) == (tf.data.UNKNOWN_CARDINALITY, [7])


def test_the_spec_is_dense_only_where_no_default_is_needed(tmp_path):
    write_tfrecord(TABLE, tmp_path)
    spec = tfrecord_spec(tmp_path)
    assert {name: one.shape for name, one in spec.items() if hasattr(one, "shape")} == {
        "id": [],
        "name": [],
        "day": [],
        "pair": [2],
        "one": [1],
    }
    assert list(tfrecord_spec(tmp_path, columns=["grid", "id"])) == ["grid", "id"]


def test_keras_trains_on_the_dataset(tmp_path):
    x = np.random.default_rng(0).normal(size=(256, 2))
    write_tfrecord({"x": list(x), "y": x[:, 0] > 0}, tmp_path, compression="gzip")
    spec = tfrecord_spec(tmp_path)
    parsed = (
        tfrecord_dataset(tmp_path).batch(32).map(lambda records: tf.io.parse_example(records, spec))
    )
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(1, activation="sigmoid")])
    model.compile(keras.optimizers.Adam(0.2), "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(
        parsed.map(lambda row: (row["x"], row["y"])), epochs=5, verbose=0, shuffle=False
    )
    assert history.history["accuracy"][-1] > 0.9


def test_info_prints_a_summary_with_no_scan(tmp_path, monkeypatch):
    write_tfrecord(TABLE.select(["id", "maybe", "pair", "grid"]), tmp_path, partition_by="id")
    monkeypatch.delattr("sparktfrecord.tfrecord.scan.Surveyor")
    size = sum(file.stat().st_size for file in shards(tmp_path))
    assert str(tfrecord_info(tmp_path)).splitlines() == [
        f"2 Example records in 2 files ({size}B)",
        "Partitioned by id",
        "feature  type    shape      missing",
        "maybe    double  scalar     50.0%",
        "pair     double  [2]        0%",
        "grid     int64   [1..2, 2]  0%",
    ]


@pytest.mark.parametrize("record_type", ["Example", "SequenceExample"])
@pytest.mark.parametrize("name", ["schema.pbtxt", "schema.pb"])
def test_a_saved_schema_brings_the_types_back(record_type, name, tmp_path):
    write_tfrecord(TABLE, tmp_path / "data", record_type, doubles="exact")
    schema = tfrecord_schema(tmp_path / "data", tmp_path / name)
    next((tmp_path / "data").glob(".*")).unlink()
    for given in (schema, tmp_path / name, str(tmp_path / name)):
        assert read_tfrecord(tmp_path / "data", given) == TABLE


def test_the_schema_follows_the_rules_of_tfx(tmp_path):
    write_tfrecord(TABLE, tmp_path)
    tfrecord_schema(tmp_path, tmp_path / "schema.pbtxt")
    schema = text_format.Parse((tmp_path / "schema.pbtxt").read_text(), schema_pb2.Schema())
    shaped = [one for one in schema.feature if one.HasField("shape")]
    assert [one.name for one in shaped] == ["id", "name", "day", "pair", "one"]
    assert all(one.presence.min_fraction == 1 for one in shaped)
    assert set(schema.tensor_representation_group[""].tensor_representation) == set(
        TABLE.column_names
    )
    assert read_tfrecord(tmp_path) == TABLE


@pytest.mark.parametrize(
    ("data", "schema"),
    [
        ("tfx_penguin_train.tfrecord.gz", "tfx_penguin.schema.pbtxt"),
        ("tfx_sequence_eval.tfrecord.gz", "tfx_sequence.schema.pbtxt"),
    ],
)
def test_the_schemas_of_tfx_read_its_files(data, schema, interop):
    assert as_features(read_tfrecord(interop / data, interop / schema)) == present_features(
        interop / data
    )


def test_a_schema_file_as_editors_save_it_reads_the_same(tmp_path):
    file = write_records(tmp_path / "data", [example(x=[1])])
    text = '\ufeff# Title\r\n\r\nfeature {\r\n  name: "x"\r\n  type: INT\r\n  shape {}\r\n}'
    (tmp_path / "schema.pbtxt").write_bytes(text.encode())
    assert column(file, schema=tmp_path / "schema.pbtxt") == [1]
    (tmp_path / "schema.pbtxt").write_text("feature { name: ")
    with pytest.raises(SchemaError, match=r"schema\.pbtxt is not a TensorFlow Metadata schema"):
        read_tfrecord(file, tmp_path / "schema.pbtxt")


def test_zstd_is_read_or_refused_but_never_crashes_when_tensorflow_loads_first(tmp_path):
    file = write_records(tmp_path / "data", [example(x=[1])])
    file.write_bytes(pa.compress(file.read_bytes(), "zstd", asbytes=True))
    source = """
        import sys, tensorflow, sparktfrecord
        try:
            print(sparktfrecord.read_tfrecord(sys.argv[1]).to_pydict())
        except sparktfrecord.errors.SetupError as error:
            print(error)
    """
    output = run_python(source, file).stdout
    assert "{'x': [1]}" in output or "load sparktfrecord before TensorFlow" in output
