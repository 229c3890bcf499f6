"""CSV and JSON Lines files as people, Windows and spreadsheets save them."""

import datetime
import gzip
import json

import duckdb
import keras
import numpy as np
import pytest

from command_line import run
from sparktfrecord import batch_predict, read_tfrecord, write_tfrecord

CLEAN = """zip,name,price,day,sold
007,Zoë,1234.5,2024-01-31,true
120,NA,-0.25,2024-02-01,false
9,,,,
"""
ROWS = [
    {"zip": "007", "name": "Zoë", "price": 1234.5, "day": datetime.date(2024, 1, 31), "sold": True},
    {"zip": "120", "name": "NA", "price": -0.25, "day": datetime.date(2024, 2, 1), "sold": False},
    {"zip": "9", "name": None, "price": None, "day": None, "sold": None},
]
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, BODY = CLEAN.split("\n", 1)


def dates(first, second):
    return CLEAN.replace("2024-01-31", first).replace("2024-02-01", second)


SAME = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", ", "),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("-0.", "\u22120."),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales,,,,\nExported,2024-03-01,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("true\n", "true\n\n,,,,\n  \n") + "\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("true\n", f"true\n{HEADER}\n"),
    "header spaces": CLEAN.replace("name", " name "),
    "spreadsheet's words": CLEAN.replace("true", "TRUE").replace("9,,,,", "9,,#N/A,NA,"),
    "day first": dates("31.01.2024", "1.2.2024"),
    "month first": dates("1/31/2024", "2/1/2024"),
    "month names": dates("31-Jan-2024", "1 February 2024"),
}


@pytest.fixture
def converted(tmp_path):
    def convert(content, *options, name="table.csv", code=0):
        (file := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        output = run("convert", file, tmp_path / "out", "--mode", "overwrite", *options, code=code)
        assert code == 0 or (name in output and not (tmp_path / "out").exists())
        return output if code else read_tfrecord(tmp_path / "out").to_pylist()

    return convert


@pytest.mark.parametrize("name", SAME)
def test_csv_as_it_is_really_saved(name, converted):
    assert converted(SAME[name]) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (dates("01/02/2024", "03/04/2024"), "its day or its month"),
        ("a;b\nx;1.234\ny;5\n", "whether that mark starts a fraction"),
        ('a,b\nx,"1,234"\ny,5\n', "whether that mark starts a fraction"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (BODY, "where the header should be"),
        (f"{HEADER}\n,,EUR,,\n{BODY}", "row of units"),
        (CLEAN + "Total,,1234.25,,\n", "row of totals"),
        (CLEAN + "1,2\n", "record 4: It has 2 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 of"),
        (CLEAN.replace("name", "zip"), 'several columns named "zip"'),
        (CLEAN.replace("name", ""), "name"),
        ("", "empty"),
    ],
    ids=range(13),
)
def test_csv_that_is_in_doubt_is_refused_with_its_cause(content, cause, converted):
    assert cause in converted(content, code=1)


def test_types_come_from_all_rows_or_from_a_schema(converted):
    rows = converted("n,id,text\n" + '1,1,"a\nb"\n' * 900_000 + "0.5,12345678901234567890123,c\n")
    assert rows[0] == {"n": 1, "id": "1", "text": "a\nb"}
    assert rows[-1] == {"n": 0.5, "id": "12345678901234567890123", "text": "c"}
    given = converted(
        gzip.compress(CLEAN.encode()), "--schema", "zip INT, day STRING", name="a.csv.gz"
    )
    assert given[0] == {"zip": 7, "day": "2024-01-31"}
    assert converted(",x\nfirst,1\n") == [{"_c0": "first", "x": 1}]
    assert converted("x,y\n") == []


def test_json_lines(converted):
    lines = [
        '{"id": 9007199254740993, "day": "2024-01-31"}',
        "",
        '{"xy": [1, 2.5], "more": {"a": "é"}}',
    ]
    assert converted("\ufeff" + "\r\n".join(lines), name="a.jsonl") == [
        {"id": 2**53 + 1, "day": "2024-01-31", "xy": None, "more": None},
        {"id": None, "day": None, "xy": [1, 2.5], "more": {"a": "é"}},
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"a": 1}, {"a": 2}]', "a line of its own"),
        (json.dumps({"a": 1}, indent=1), "a line of its own"),
        ('{"a": 1}\n{"a": "x"}', "record 2"),
        ('{"a": 18446744073709551615}', "would round"),
        ('{"a": 1, "a": 2}', "twice"),
        ('{"a": "é"}'.encode("cp1252"), "UTF-8"),
        ('{"a": 1}'.encode("utf-16"), "UTF-8"),
        ('{"a":' * 100_000, "nests deeper"),
    ],
    ids=range(8),
)
def test_json_that_would_be_misread_is_refused(content, cause, converted):
    assert cause in converted(content, name="a.json", code=1)


def test_the_batch_job_takes_csv_and_a_bad_cell_costs_only_its_row(tmp_path):
    given = keras.Input([2], name="x")
    model = keras.Model(given, keras.layers.Dense(1, kernel_initializer="ones")(given))
    (file := tmp_path / "in.csv").write_text(
        "id;a;b\n007;1,5;2\n008;oops;2\n009;1\n010;3;4\n011;0;0\n"
    )
    summary = batch_predict(
        file, model, tmp_path / "out", inputs=["a", "b"], key_columns="id", filter="b > 0"
    )
    results, errors = (
        [json.loads(line) for line in (tmp_path / files[0]).open()]
        for files in (summary.result_files, summary.error_files)
    )
    assert results == [{"id": "007", "prediction": [3.5]}, {"id": "010", "prediction": [7]}]
    assert sorted(error["position"] for error in errors) == [2, 3]


def test_a_duckdb_relation_is_written(tmp_path):
    write_tfrecord(duckdb.sql("SELECT range AS id FROM range(3000000)"), tmp_path)
    assert np.array_equal(read_tfrecord(tmp_path)["id"], np.arange(3_000_000))


def test_head_prints_other_scripts_as_they_are(tmp_path):
    write_tfrecord({"都市": ["東京", "Київ"], "n": [1, 2]}, tmp_path)
    assert run("head", tmp_path).splitlines() == ["都市    n", '"東京"  1', '"Київ"  2']
