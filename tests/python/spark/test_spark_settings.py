"""Options and settings that change what Spark's own Parquet source does."""

import stat
import uuid

import botocore.session
import pytest

from oracle import column, shards
from sparktfrecord import (
    TFRecordWarning,
    spark_batches,
    spark_read_tfrecord,
    spark_register_tfrecord,
    spark_write_tfrecord,
    write_tfrecord,
)
from sparktfrecord.errors import SchemaError, SetupError
from sparktfrecord.spark.source_options import SourceResolver

MODE = "spark.sql.sources.partitionOverwriteMode"


@pytest.fixture
def session(spark):
    return spark.newSession()


@pytest.fixture
def days(tmp_path):
    write_tfrecord({"day": [1, 2, 3], "x": [1, 2, 3]}, tmp_path / "days", partition_by="day")
    return str(tmp_path / "days")


def day_3(session):
    return session.sql("SELECT 3L AS day, 30L AS x")


def overwriting(session):
    return day_3(session).write.format("tfrecord").mode("overwrite").option("partitionBy", "day")


@pytest.mark.parametrize("write_locality", ["distributed", "local"])
@pytest.mark.parametrize(("setting", "expected"), [("DYNAMIC", [1, 2, 30]), ("static", [30])])
def test_an_overwrite_follows_the_session(setting, expected, write_locality, session, days):
    session.conf.set(MODE, setting)
    spark_write_tfrecord(
        day_3(session), days, "Example", write_locality, "overwrite", partition_by="day"
    )
    assert column(days) == expected


@pytest.mark.parametrize(("option", "expected"), [("dynamic", [1, 2, 30]), ("static", [30])])
def test_the_formats_option_wins_over_the_setting(option, expected, session, days):
    session.conf.set(MODE, {"dynamic": "static", "static": "dynamic"}[option])
    overwriting(session).option("partitionOverwriteMode", option).save(days)
    assert column(days) == expected


def test_the_registered_format_follows_the_settings_of_the_moment(session, days):
    spark_register_tfrecord(session)
    session.conf.set(MODE, "dynamic")
    overwriting(session).save(days)
    assert column(days) == [1, 2, 30]
    session.sql(f"CREATE TEMPORARY VIEW days USING tfrecord OPTIONS (path '{days}')")
    with pytest.raises(Exception, match="does not support dynamic overwrite"):
        session.sql("INSERT OVERWRITE days VALUES (3, 31)")
    session.conf.set(MODE, "static")
    overwriting(session).save(days)
    assert column(days) == [30]


def test_a_format_that_cannot_see_the_setting_removes_no_other_partition(session, days):
    session.conf.set(MODE, "dynamic")
    with pytest.raises(Exception, match="Set the option partitionOverwriteMode"):
        overwriting(session).save(days)
    assert column(days) == [1, 2, 3]


@pytest.mark.parametrize(
    "option", ["modifiedAfter", "modifiedBefore", "recursiveFileLookup", "basePath", "recordtyp"]
)
def test_a_reading_option_that_we_cannot_honour_is_refused_by_name(option, session, days):
    with pytest.raises(Exception, match=f"cannot honour the option {option}"):
        session.read.format("tfrecord").option(option, "true").load(days)


def test_partition_by_is_refused_where_spark_would_not_pass_it_on(session, days):
    writer = day_3(session).write.format("tfrecord").mode("overwrite").partitionBy("day")
    with pytest.raises(Exception, match="partitioning"):
        writer.option("partitionOverwriteMode", "dynamic").save(days)
    assert column(days) == [1, 2, 3]


def test_replace_where_is_refused_by_name(session, days):
    with pytest.raises(Exception, match="cannot honour the option replaceWhere"):
        overwriting(session).option("replaceWhere", "day = 3").save(days)
    assert column(days) == [1, 2, 3]


def test_path_glob_filter_chooses_files_and_keeps_partition_columns(session, days):
    write_tfrecord(
        {"day": [4], "x": [4]}, days, mode="append", partition_by="day", compression="gzip"
    )
    reader = session.read.format("tfrecord").option("mergeSchema", True)
    assert list(map(tuple, reader.option("pathGlobFilter", "*.{gz,zz}").load(days).collect())) == [
        (4, 4)
    ]


def test_the_settings_for_damaged_and_missing_files_are_honoured(session, days):
    session.conf.set("spark.sql.files.ignoreMissingFiles", "true")
    table = spark_read_tfrecord(session, days)
    shards(days)[0].unlink()
    assert table.count() == spark_read_tfrecord(session, days).count() == 2
    shards(days)[0].write_bytes(b"damaged")
    session.conf.set("spark.sql.files.ignoreCorruptFiles", "true")
    with pytest.warns(TFRecordWarning, match="Skipped 1 damaged record"):
        assert spark_read_tfrecord(session, days).count() == 1
    assert (
        session.read.format("tfrecord").option("ignoreCorruptFiles", True).load(days).count() == 1
    )


def test_partition_columns_are_text_if_the_session_infers_no_types(session, days):
    session.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", "false")
    assert sorted(row.day for row in spark_read_tfrecord(session, days).collect()) == [
        "1",
        "2",
        "3",
    ]


def test_a_schema_in_another_letter_case_gives_no_column_of_nulls(session, days):
    with pytest.raises(SchemaError, match='"X", which was written as "x"'):
        spark_read_tfrecord(session, days, "X long")


def test_the_sessions_limit_on_records_is_the_default(session, tmp_path):
    session.conf.set("spark.sql.files.maxRecordsPerFile", "2")
    spark_write_tfrecord(session.range(0, 5, 1, 1), tmp_path)
    assert len(shards(tmp_path)) == 3


def test_a_write_leaves_an_empty_success_file_unless_hadoop_says_not(session, tmp_path):
    for _ in range(2):
        spark_write_tfrecord(session.range(1), tmp_path, mode="overwrite")
        assert (tmp_path / "_SUCCESS").read_bytes() == b""
    session.range(1).write.format("tfrecord").mode("overwrite").save(str(tmp_path))
    assert (tmp_path / "_SUCCESS").read_bytes() == b""
    session.conf.set("mapreduce.fileoutputcommitter.marksuccessfuljobs", "false")
    spark_write_tfrecord(session.range(1), tmp_path, mode="overwrite")
    assert not (tmp_path / "_SUCCESS").exists()


def test_encryption_in_the_session_is_never_dropped(session, s3_endpoint):
    path = f"s3a://bucket/{uuid.uuid4().hex}"
    session.conf.set("fs.s3a.endpoint", s3_endpoint)
    spark_register_tfrecord(session)
    session.conf.set("fs.s3a.encryption.algorithm", "AES256")
    spark_write_tfrecord(session.range(1), f"{path}/function")
    batches = spark_batches(session.range(1), cache_dir=f"{path}/cache")
    session.range(1).write.format("tfrecord").mode("append").save(f"{path}/format")
    client = botocore.session.get_session().create_client("s3", endpoint_url=s3_endpoint)
    found = client.list_objects_v2(Bucket="bucket", Prefix=path.rpartition("/")[2])["Contents"]
    assert len(batches) == 1 and len({one["Key"].split("/")[1] for one in found}) == 3
    for one in found:
        assert (
            client.head_object(Bucket="bucket", Key=one["Key"])["ServerSideEncryption"] == "AES256"
        )


@pytest.mark.parametrize(
    ("path", "own", "other"),
    [
        ("gs://bucket/data", "fs.gs.auth.type", "fs.azure.account.auth.type"),
        ("abfss://data@account.dfs.core.windows.net/", "fs.azure.sas", "fs.s3a.endpoint"),
    ],
)
def test_the_options_of_one_store_do_not_speak_for_another(path, own, other):
    with pytest.raises(SetupError, match="cannot see the session's settings"):
        SourceResolver({other: "x"}, None, None).one(path, for_writing=True)
    told = SourceResolver({own: "UNAUTHENTICATED"}, None, None)
    assert str(told.one(path, for_writing=True)) == path


def test_a_format_that_cannot_see_the_endpoint_does_not_try_aws(session, s3_endpoint):
    path, writer = f"s3a://bucket/{uuid.uuid4().hex}", session.range(3).write.format("tfrecord")
    session.conf.set("fs.s3a.endpoint", s3_endpoint)
    for use in (writer.mode("append").save, session.read.format("tfrecord").load):
        with pytest.raises(Exception, match="cannot see the session's settings"):
            use(path)
    writer.option("fs.s3a.endpoint", s3_endpoint).save(path)
    assert spark_read_tfrecord(session, path).count() == 3


def test_the_cache_of_batches_is_its_owners_alone(session, tmp_path):
    batches = spark_batches(session.range(3), cache_dir=tmp_path)
    (cache,) = tmp_path.iterdir()
    assert (len(batches), stat.S_IMODE(cache.stat().st_mode)) == (1, 0o700)
