"""The `sparktfrecord` command."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from command_line import run
from models import scaling
from oracle import payloads, run_python, shards
from sparktfrecord import read_tfrecord, write_tfrecord

TABLE = pa.table({"id": [1, 2], "day": [datetime.date(2024, 1, 1), None], "tokens": [[0.5], []]})


@pytest.fixture
def data(tmp_path):
    write_tfrecord(TABLE, tmp_path / "data")
    return tmp_path / "data"


def test_info_head_and_schema(data, tmp_path):
    assert run("info", data).startswith("2 Example records in 1 file")
    assert json.loads(run("info", data, "--json"))["features"][1]["missing"] == 0.5
    assert run("head", data).splitlines() == [
        "id  day           tokens",
        '1   "2024-01-01"  [0.5]',
        "2   null          []",
    ]
    assert json.loads(run("head", "-n", 1, "--json", "--columns", "tokens, id", data)) == {
        "tokens": [0.5],
        "id": 1,
    }
    assert json.loads(run("schema", data, "--json"))["feature"][0]["name"] == "id"
    run("schema", data, "-o", tmp_path / "schema.pbtxt")
    assert (tmp_path / "schema.pbtxt").read_text() == run("schema", data)


def test_verify_reads_everything_and_fails_on_damage(data):
    assert run("verify", data) == "2 sound records and 0 damaged in 1 files\n"
    (file,) = shards(data)
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert "record 2" in json.loads(run("verify", data, "--json", code=1))["problems"][0]
    assert run("head", data, code=1).startswith("Error: Cannot read")


def test_convert_goes_both_ways(tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    assert (
        run("convert", tmp_path / "a.parquet", tmp_path / "b", "--compression", "gzip")
        == "Wrote 2 rows\n"
    )
    assert json.loads(run("convert", tmp_path / "b", tmp_path / "c.parquet", "--json")) == {
        "rows": 2
    }
    assert pq.read_table(tmp_path / "c.parquet") == TABLE
    assert "already exists" in run("convert", tmp_path / "b", tmp_path / "c.parquet", code=1)
    run("convert", tmp_path / "b", tmp_path / "c.parquet", "--mode", "overwrite", "--columns", "id")
    assert pq.read_table(tmp_path / "c.parquet").column_names == ["id"]
    assert "Refusing" in run(
        "convert", tmp_path / "b", tmp_path / "b", "--mode", "overwrite", code=1
    )
    assert "`doubles`" in run(
        "convert", tmp_path / "a.parquet", tmp_path / "d", "--doubles", "x", code=2
    )


@pytest.mark.parametrize(
    "flags",
    [
        "input_file_patterns input_file_format model_dir batch_size "
        "output_result_prefix output_error_prefix num_gpus",
        "inputFilePatterns inputFileFormat modelPath batchSize "
        "outputResultPrefix outputErrorPrefix numGpus",
    ],
)
def test_predict_takes_both_of_kubeflows_spellings(flags, tmp_path):
    (tmp_path / "in").write_text('{"a": 1}\n{}\n')
    given = [
        tmp_path / "in",
        "json",
        scaling(tmp_path / "model", 2),
        64,
        tmp_path / "out",
        tmp_path / "bad",
        0,
    ]
    arguments = [f"--{flag}={value}" for flag, value in zip(flags.split(), given, strict=True)]
    output = run("predict", *arguments, "--inputs", "x=a", "--user_job_id", "nightly")
    assert output == "nightly: 2 inputs: 1 results, 1 errors\n"
    assert (tmp_path / "out-00000-of-00001").read_text() == '{"y": 2}\n'
    assert json.loads(run("predict", *arguments, "--inputs", "a", "--json"))["errors"] == 1


@pytest.mark.slow
def test_predict_starts_spark_when_given_a_master(tmp_path):
    (tmp_path / "in").write_text("1\n")
    flags = [
        "--input_file_patterns",
        tmp_path / "in",
        "--model_dir",
        scaling(tmp_path / "model", 2),
    ]
    source = "import runpy; runpy.run_module('sparktfrecord', run_name='__main__')"
    result = run_python(
        source,
        "predict",
        *flags,
        "--output_result_prefix",
        tmp_path / "out",
        "--master",
        "local[1]",
    )
    assert result.stdout == "1 inputs: 1 results, 0 errors\n"


def test_other_commands_import_neither_tensorflow_nor_spark(data, tmp_path):
    source = """
        import sys
        from sparktfrecord.cli import app

        data, target = sys.argv[1:]
        for command in ("info", "stats", "head", "verify", "schema", "predict --help"):
            app([*command.split(), data], standalone_mode=False)
        app(["convert", data, target], standalone_mode=False)
        assert not {"tensorflow", "pyspark"} & set(sys.modules)
    """
    assert "--inputFilePatterns" in run_python(source, data, tmp_path / "out.parquet").stdout


def test_convert_writes_the_format_that_the_target_names(tmp_path):
    table = pa.table({"exact": [0.1], "rounded": [123456789.0], "steps": [[[1], [2]]]})
    doubles = {"exact": "exact", "rounded": "round"}
    write_tfrecord(table, tmp_path / "a", "SequenceExample", doubles=doubles)
    run("convert", tmp_path / "a", packed := tmp_path / "b.tfrecord.gz")
    assert payloads(packed, "GZIP") == payloads(tmp_path / "a")
    run("convert", packed, tmp_path / "c.parquet")
    run("convert", tmp_path / "c.parquet", tmp_path / "d.PARQUET")
    assert pq.read_table(tmp_path / "d.PARQUET") == read_tfrecord(tmp_path / "a")
    assert "cannot be written" in run("convert", packed, tmp_path / "e.csv", code=2)


def test_convert_keeps_sparks_int96_times_as_instants(spark, tmp_path):
    session = spark.newSession()
    session.conf.set("spark.sql.parquet.outputTimestampType", "INT96")
    instant, naive = "TIMESTAMP '2024-01-01 00:00:00+02:00'", "TIMESTAMP_NTZ '2024-01-01 00:00:00'"
    query = (
        f"SELECT {naive} AS naive, {instant} AS at, struct({naive} a, array({instant}) b) AS both"
    )
    session.sql(query).write.parquet(str(tmp_path / "in"))
    run("convert", tmp_path / "in", tmp_path / "out")
    local, at = (
        datetime.datetime(2024, 1, 1),
        datetime.datetime(2023, 12, 31, 22, tzinfo=datetime.UTC),
    )
    assert read_tfrecord(tmp_path / "out").to_pylist() == [
        {"naive": local, "at": at, "both": {"a": local, "b": [at]}}
    ]
