"""Files that no manifest describes."""

import bz2
import datetime
import gzip

import pyarrow as pa
import pytest
import tensorflow as tf

from oracle import (
    INTEROP_EXAMPLES,
    as_features,
    column,
    example,
    payloads,
    present_features,
    sequence_example,
    write_records,
)
from sparktfrecord import read_tfrecord, tfrecord_info, write_tfrecord
from sparktfrecord.errors import ArgumentError, LimitError, PathError, RecordError, SchemaError

EMPTY_INTS = tf.train.Feature(int64_list={})


@pytest.mark.parametrize("name", INTEROP_EXAMPLES)
def test_interop_files_read_as_tensorflow_parses_them(name, interop):
    assert as_features(read_tfrecord(interop / name)) == present_features(interop / name)


def test_records_of_another_type_point_to_byte_array(interop):
    file = interop / "nucleus_bed.tfrecord.gz"
    for on_error in ("stop", "skip"):
        with pytest.raises(RecordError, match=r'nucleus_bed.*record 1.*record_type = "ByteArray"'):
            read_tfrecord(file, on_error=on_error)
    assert column(file, "byteArray", record_type="ByteArray") == payloads(file)


@pytest.mark.parametrize(
    "payload", [b"plain text", b"\x18\x05", b"\x0a\x02hi", b"\xff\xd8\xff\xe0"]
)
@pytest.mark.parametrize("schema", [None, "x long"])
def test_a_payload_that_is_no_example_is_never_half_parsed(payload, schema, tmp_path):
    file = write_records(tmp_path / "data", [example(x=[1]), payload])
    with pytest.raises(RecordError, match=r"record 2.*ByteArray"):
        read_tfrecord(file, schema)


def test_types_come_from_all_records_of_all_files(tmp_path):
    first = example(grows=[1], text=[b"a"], bytes=[b"a"], late=None, gaps=[1], never=None)
    write_records(tmp_path / "a", [first] * 3)
    last = example(
        grows=[1, 2], bytes=[b"\xff\x00\xfe"], late=[0.5], gaps=EMPTY_INTS, empty=EMPTY_INTS
    )
    write_records(tmp_path / "b", [example(grows=EMPTY_INTS), last], "GZIP")
    assert read_tfrecord(tmp_path).slice(2).to_pydict() == {
        "grows": [[1], [], [1, 2]],
        "text": ["a", None, None],
        "bytes": [b"a", None, b"\xff\x00\xfe"],
        "late": [None, None, 0.5],
        "gaps": [1, None, None],
        "never": [None, None, None],
        "empty": [None, None, []],
    }


def test_text_that_is_valid_only_across_values_is_binary(tmp_path):
    assert column(write_records(tmp_path / "data", [example(x=[b"\xc3", b"\xa9"])])) == [
        [b"\xc3", b"\xa9"]
    ]


def test_conflicting_kinds_name_the_feature_and_a_file_for_each(tmp_path):
    write_records(tmp_path / "ints", [example(x=[1], y=[1])])
    write_records(tmp_path / "floats", [example(x=[0.5], y=[2])])
    with pytest.raises(SchemaError, match=r'"x" holds float values in .*floats and int64 .*ints'):
        read_tfrecord(tmp_path)
    assert column(tmp_path, "y", columns="y") == [2, 1]


def test_sequence_examples_are_detected(tmp_path):
    records = [
        example(id=[1]),
        sequence_example({"id": [2]}, {"steps": [[1, 2], None, [3]]}),
        sequence_example({}, {"steps": []}),
    ]
    file = write_records(tmp_path / "data", records)
    expected = {"id": [1, 2, None], "steps": [None, [[1, 2], [], [3]], []]}
    assert read_tfrecord(file).to_pydict() == expected
    assert read_tfrecord(file, "id long, steps array<array<long>>").to_pydict() == expected
    assert read_tfrecord(file, record_type="Example").column_names == ["id"]
    assert tfrecord_info(file).record_type == "SequenceExample"
    with pytest.raises(SchemaError, match=r"record 2.*array of arrays"):
        read_tfrecord(file, "steps array<long>")


def test_a_schema_chooses_between_context_and_feature_list(tmp_path):
    record = sequence_example({"x": [7]}, {"x": [[1], [2]], "y": [[3], [4]]})
    file = write_records(tmp_path / "data", [record])
    with pytest.raises(SchemaError, match="both a context feature and a feature list"):
        read_tfrecord(file)
    assert read_tfrecord(file, "x long, y array<int>").to_pylist() == [{"x": 7, "y": [3, 4]}]
    assert column(file, schema="x array<array<long>>") == [[[1], [2]]]


def test_compression_comes_from_the_bytes(tmp_path):
    plain = write_records(tmp_path / "plain.gz", [example(x=[1])]).read_bytes()
    write_records(tmp_path / "zlib", [example(x=[1])], "ZLIB")
    (tmp_path / "two members").write_bytes(gzip.compress(plain) * 2)
    (tmp_path / "bzip").write_bytes(bz2.compress(plain))
    (tmp_path / "zstd").write_bytes(pa.compress(plain, "zstd", asbytes=True))
    (tmp_path / "empty").touch()
    assert column(tmp_path) == [1] * 6


@pytest.mark.parametrize("size", [0x088B1F, 0x9C78])
def test_a_length_that_looks_like_a_magic_number_is_a_length(size, tmp_path):
    file = write_records(tmp_path / "data", [bytes(size)])
    assert column(file, "byteArray", record_type="ByteArray") == [bytes(size)]


@pytest.mark.parametrize(
    "schema",
    [
        "flag BOOLEAN, `the day` DATE, x ARRAY<DOUBLE> NOT NULL, absent STRING COMMENT 'a, b'",
        "struct<flag:boolean,`the day`:date,x:array<double>,absent:varchar(9)>",
        {"flag": "logical", "the day": "Date", "x": "array<numeric>", "absent": pa.string()},
        pa.schema(
            {"flag": "bool", "the day": "date32", "x": pa.list_(pa.float64()), "absent": "string"}
        ),
    ],
)
def test_a_schema_gives_types_and_skips_inference(schema, tmp_path, monkeypatch):
    file = write_records(
        tmp_path / "data", [example(flag=[1], x=[0.5], other=[1], **{"the day": [1]})]
    )
    monkeypatch.delattr("sparktfrecord.tfrecord.scan.Surveyor")
    assert read_tfrecord(file, schema).to_pylist() == [
        {"flag": True, "the day": datetime.date(1970, 1, 2), "x": [0.5], "absent": None}
    ]


@pytest.mark.parametrize(
    ("good", "bad", "schema", "message"),
    [
        ([1], [1, 2], "x long", "2 values where one is expected"),
        ([1], [2**40], "x int", "does not fit the type int32"),
        ([1], [2], "x boolean", "other than 0 and 1"),
        ([1], [0.5], "x long", "holds float values"),
        ([b"a"], [b"\xff"], "x string", "not UTF-8"),
        ([0.5], [1e9], "x decimal(4,2)", "does not fit the type decimal"),
        (None, [1], "x array<array<long>>", "do not add up"),
    ],
)
def test_a_value_that_does_not_fit_the_schema_is_named(good, bad, schema, message, tmp_path):
    file = write_records(
        tmp_path / "data", [example(x=good)] * 5 + [example(x=bad), example(x=good)]
    )
    for on_error in ("stop", "skip"):
        with pytest.raises(SchemaError, match=f"data, record 6 .*{message}"):
            read_tfrecord(file, schema, on_error=on_error)


def test_a_schema_follows_how_our_own_files_were_stored(tmp_path):
    write_tfrecord({"x": [0.1], "day": [datetime.date(1970, 1, 3)]}, tmp_path, doubles="exact")
    assert read_tfrecord(tmp_path, "x double, day long").to_pylist() == [{"x": 0.1, "day": 2}]
    with pytest.raises(SchemaError, match='"day" was written as date'):
        read_tfrecord(tmp_path, "day timestamp")


@pytest.mark.parametrize("schema", ["x", "x lnog", "x array<long", "x long y long", "", 3])
def test_a_schema_that_cannot_be_read_says_so(schema, tmp_path):
    with pytest.raises(ArgumentError, match="schema"):
        read_tfrecord(write_records(tmp_path / "data", []), schema)


def test_partition_folders_become_columns_with_no_value_changed(tmp_path):
    write_records(tmp_path / "n=1/day=2024-01-31/zip=007/part", [example(x=[1])])
    write_records(
        tmp_path / "n=20/day=__HIVE_DEFAULT_PARTITION__/zip=12%2F3/part", [example(x=[2])]
    )
    (tmp_path / "_SUCCESS").touch()
    assert read_tfrecord(tmp_path).to_pydict() == {
        "x": [1, 2],
        "n": [1, 20],
        "day": [datetime.date(2024, 1, 31), None],
        "zip": ["007", "12/3"],
    }
    assert column(tmp_path, "n", schema="x long, n string") == ["1", "20"]
    assert read_tfrecord(tmp_path, columns="n").to_pydict() == {"n": [1, 20]}


def test_files_folders_globs_and_lists_all_work(tmp_path, monkeypatch):
    for index, name in enumerate(["a/1.rec", "a/2.rec", "b/deep/3.rec", "c[1]/4.rec"], 1):
        write_records(tmp_path / name, [example(x=[index])])
    (tmp_path / "a" / "_SUCCESS").touch()
    monkeypatch.chdir(tmp_path)
    assert sorted(column(list(tmp_path.glob("a/*")))) == [1, 2]
    assert column("a/") == column("?/*.rec") == column(f"file://{tmp_path}/a/[12].rec") == [1, 2]
    assert column("**/*.rec") == column("**") == [1, 2, 3, 4]
    assert column(["c[1]", "a/{2,1}.rec"]) == [4, 2, 1]
    with pytest.raises(PathError, match=r'holds no data files. It has the folders "deep"'):
        read_tfrecord("b")
    with pytest.raises(PathError, match="does not exist"):
        read_tfrecord(["a", "typo"])
    with pytest.raises(PathError, match="matches no file"):
        read_tfrecord("a/*.gz")


def test_many_keys_in_changing_order(tmp_path):
    rows = [
        {f"key {(row * 7 + step * 13) % 3000}": [row] for step in range(20)} for row in range(2000)
    ]
    file = write_records(tmp_path / "data", [example(**row) for row in rows])
    assert as_features(read_tfrecord(file)) == rows


def test_too_many_features_are_refused(tmp_path):
    file = write_records(tmp_path / "data", [example(**{str(key): None for key in range(100_001)})])
    with pytest.raises(LimitError, match="more than 100,000 features"):
        read_tfrecord(file)
