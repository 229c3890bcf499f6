"""`batch_predict()` in one process."""

import base64
import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from models import own_prediction, saved, scaling
from oracle import example, payloads, write_records
from sparktfrecord import batch_predict, read_tfrecord, write_tfrecord
from sparktfrecord.errors import ArgumentError, ModelError, RecordError

INSTANCES = [{"id": "a", "pair": [1, 2], "index": 0}, {"id": "b", "pair": [3, 4.5], "index": 1}]
RESULTS = [{"id": "a", "picked": 1, "twice": [2, 4]}, {"id": "b", "picked": 4.5, "twice": [6, 9]}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    def pick(pair, index):
        return {"picked": tf.gather(pair, index, batch_dims=1), "twice": pair * 2}

    return saved(
        tmp_path_factory.mktemp("model"),
        pick,
        pair=([None, 2], tf.float32),
        index=([None], tf.int32),
    )


def lines(files):
    return [json.loads(line) for file in files for line in Path(file).read_text().splitlines()]


def text(instances, end="\n"):
    return "".join(json.dumps(instance) + end for instance in instances)


@pytest.mark.parametrize(
    "content",
    [
        text(INSTANCES).encode(),
        text(INSTANCES).encode("utf-8-sig"),
        text(INSTANCES, "\r\n").encode(),
        text(INSTANCES, "\r").encode(),
        b"\n" + text(INSTANCES, "\n  \n\n").encode(),
        text(INSTANCES).rstrip().encode(),
        text(dict(reversed(one.items())) for one in INSTANCES).encode(),
        gzip.compress(text(INSTANCES).encode(), mtime=0),
    ],
    ids=range(8),
)
def test_json_lines_as_people_save_them(content, model, tmp_path):
    (tmp_path / "in").write_bytes(content)
    summary = batch_predict(tmp_path / "in", model, tmp_path / "out", key_columns="id")
    assert (summary.inputs, summary.errors, summary.error_files) == (2, 0, [])
    assert summary.result_files == [str(tmp_path / "out-00000-of-00001")]
    assert lines(summary.result_files) == RESULTS


def test_every_input_format_gives_the_same_results(model, tmp_path):
    table = pa.Table.from_pylist(INSTANCES)
    pq.write_table(table, tmp_path / "table", row_group_size=1)
    write_tfrecord(table, tmp_path / "ours", partition_by="id")
    write_tfrecord(table, tmp_path / "flat")
    write_records(tmp_path / "examples", payloads(tmp_path / "flat"))
    write_records(tmp_path / "json in records", text(INSTANCES).encode().splitlines(), "GZIP")
    formats = {
        "table": "parquet",
        "ours": "tfrecord",
        "examples": "tfrecord",
        "json in records": "tfrecord_gzip",
    }
    for name, file_format in formats.items():
        for given in (file_format, None):
            summary = batch_predict(
                tmp_path / name, model, tmp_path / "out", input_file_format=given, key_columns="id"
            )
            assert lines(summary.result_files) == RESULTS


def test_csv_and_parquet_results(model, tmp_path):
    keys = ['say "a", b', "=1+1"]
    (tmp_path / "a.json").write_text(text([INSTANCES[0] | {"id": keys[0]}]))
    (tmp_path / "b.json").write_text(text([INSTANCES[1] | {"id": keys[1]}]))
    job = (f"{tmp_path}/a.*, {tmp_path}/{{a,b}}.json", model, tmp_path / "results" / "out")
    batch_predict(*job, key_columns="id", output_file_format="csv")
    folder = tmp_path / "results"
    files = [folder / "out_header.csv", folder / "out-00000-of-00001.csv"]
    assert list(csv.reader(line for file in files for line in file.read_text().splitlines())) == [
        ["id", "picked", "twice"],
        [keys[0], "1", "[2, 4]"],
        ["'=1+1", "4.5", "[6, 9]"],
    ]
    batch_predict(*job, key_columns="id", output_file_format="parquet")
    assert [file.name for file in folder.iterdir()] == ["out-00000-of-00001.parquet"]
    assert pq.read_table(folder).to_pylist() == [
        one | {"id": key} for one, key in zip(RESULTS, keys, strict=True)
    ]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"{not json", "not valid UTF-8 JSON"),
        (b'{"pair": [1, 2], "index": 0, "id": "\xff"}', "not valid UTF-8 JSON"),
        (b"[" * 100_000, "nests deeper"),
        (b"[1, 2]", "must be an object"),
        (b'{"pair": [1, 2]}', 'no value for "index"'),
        (b'{"pair": [1, "2"], "index": 0}', '"pair" must be numbers'),
        (b'{"pair": [1, null], "index": 0}', '"pair" must be numbers'),
        (b'{"pair": [1, 2, 3], "index": 0}', "has 3 values"),
        (b'{"pair": [1, 2], "index": 0.5}', "must be whole numbers"),
        (b'{"pair": [1, 2], "index": 5000000000}', "would change"),
        (b'{"pair": [1, 2], "index": 7}', "The model refused"),
        (b'{"pair": [1, 2], "index": 0, "id": 5}', 'The key "id"'),
    ],
    ids=range(12),
)
def test_a_bad_record_costs_only_itself(line, reason, model, tmp_path):
    good = text(INSTANCES * 3).encode()
    (tmp_path / "in").write_bytes(good + b"\n" + line + b"\n" + good)
    summary = batch_predict(
        tmp_path / "in", model, tmp_path / "out", tmp_path / "bad", key_columns="id"
    )
    assert str(summary) == "13 inputs: 12 results, 1 errors"
    assert lines(summary.result_files) == RESULTS * 6
    (error,) = lines([tmp_path / "bad-00000-of-00001"])
    assert (error["source"], error["position"]) == (str(tmp_path / "in"), 8)
    assert reason in error["reason"]


def test_a_bad_example_costs_only_itself(tmp_path):
    good = [example(x=[float(index)]) for index in range(6)]
    bad = [b"\x0a\x09junk", example(x=[b"text"]), example(x=[1.0, 2.0]), example(other=[1])]
    file = write_records(tmp_path / "in", good[:3] + bad + good[3:])
    file.write_bytes(file.read_bytes()[:-2])
    summary = batch_predict(file, scaling(tmp_path / "model", 2), tmp_path / "out")
    assert [one["y"] for one in lines(summary.result_files)] == [0, 2, 4, 6, 8]
    assert [one["position"] for one in lines(summary.error_files)] == [4, 5, 6, 7, 10]


def test_if_every_record_fails_so_does_the_job_and_old_results_stay(model, tmp_path):
    (tmp_path / "in").write_text(text(INSTANCES))
    old = batch_predict(tmp_path / "in", model, tmp_path / "out", key_columns="id")
    (tmp_path / "in").write_text("{}\n{}\n")
    with pytest.raises(RecordError, match=r"All 2 records failed.*out_errors-00000-of-00001"):
        batch_predict(tmp_path / "in", model, tmp_path / "out")
    assert lines(old.result_files) == RESULTS
    assert not list(tmp_path.glob(".*"))


def test_a_single_string_input_is_fed_raw_and_b64_is_decoded(tmp_path):
    raw = saved(
        tmp_path / "raw", lambda line: {"same_bytes": line, "text": line}, line=([None], tf.string)
    )
    (tmp_path / "in").write_bytes(b'{"b64": "YQ=="}\r\n')
    assert lines(batch_predict(tmp_path / "in", raw, tmp_path / "out").result_files) == [
        {
            "same_bytes": {"b64": base64.b64encode(b'{"b64": "YQ=="}').decode()},
            "text": '{"b64": "YQ=="}',
        }
    ]
    two = saved(
        tmp_path / "two",
        lambda a, b: {"size": tf.strings.length(a), "y": b / 0},
        a=([None, 2], tf.string),
        b=([None], tf.float32),
    )
    (tmp_path / "in").write_text('{"a": [{"b64": "/wD+"}, "é"], "b": -1}')
    assert lines(batch_predict(tmp_path / "in", two, tmp_path / "out").result_files) == [
        {"size": [3, 2], "y": -np.inf}
    ]


def test_the_interop_models_give_their_own_predictions(interop, tmp_path):
    (tmp_path / "in").write_text('[1.0]\n{"x": [2.0]}\n3')
    summary = batch_predict(
        tmp_path / "in", interop / "savedmodel_half_plus_two_tf1", tmp_path / "out"
    )
    assert lines(summary.result_files) == [{"y": [2.5]}, {"y": [3]}, {"y": [3.5]}]

    model, data = interop / "savedmodel_tfx_penguin", interop / "tfx_penguin_eval.tfrecord.gz"
    table = read_tfrecord(data)
    (tmp_path / "features").write_text(text(table.to_pylist()))
    (tmp_path / "b64").write_text(
        text({"b64": base64.b64encode(one).decode()} for one in payloads(data))
    )
    expected = own_prediction(model, "serving_default", payloads(data))
    for given, keys in [
        (data, None),
        (data, "species"),
        (tmp_path / "features", "species"),
        (tmp_path / "b64", None),
    ]:
        found = lines(batch_predict(given, model, tmp_path / "out", key_columns=keys).result_files)
        np.testing.assert_allclose([one["output_0"] for one in found], expected, 1e-5)
        assert not keys or [one["species"] for one in found] == table["species"].to_pylist()


def test_a_large_input_is_sharded_in_order(tmp_path):
    write_tfrecord({"x": np.arange(1_500_000, dtype=np.float32)}, tmp_path / "in")
    summary = batch_predict(
        tmp_path / "in",
        scaling(tmp_path / "model", 1),
        tmp_path / "out",
        output_file_format="parquet",
    )
    assert len(summary.result_files) == min(2, pa.cpu_count())
    assert np.array_equal(pq.read_table(summary.result_files)["y"], np.arange(1_500_000))


def test_what_cannot_work_is_refused_up_front(model, tmp_path):
    source = tmp_path / "out-00000-of-00001"
    source.write_text(text(INSTANCES))
    with pytest.raises(ArgumentError, match="would share files"):
        batch_predict(source, model, tmp_path / "out")
    with pytest.raises(ModelError, match="xgboost models are not supported"):
        batch_predict(source, model, tmp_path / "new", framework="xgboost")
    with pytest.raises(ArgumentError, match="`num_gpus` is 99"):
        batch_predict(source, model, tmp_path / "new", num_gpus=99)
    with pytest.raises(ArgumentError, match='`key_columns` names "ID"'):
        batch_predict(source, model, tmp_path / "new", key_columns="ID")
    assert list(tmp_path.iterdir()) == [source]


def test_records_of_many_small_files_keep_their_folders_and_places(tmp_path):
    table = {"x": [1.0, None, None, 4.0, 5.0, None], "day": [1, 1, 2, 2, 3, 3]}
    write_tfrecord(table, tmp_path / "in", partition_by="day")
    model = scaling(tmp_path / "model", 2)
    summary = batch_predict(tmp_path / "in", model, tmp_path / "out", key_columns="day")
    assert lines(summary.result_files) == [{"day": d, "y": y} for d, y in [(1, 2), (2, 8), (3, 10)]]
    errors = [
        (Path(one["source"]).parent.name, one["position"]) for one in lines(summary.error_files)
    ]
    assert errors == [("day=1", 2), ("day=2", 1), ("day=3", 2)]
