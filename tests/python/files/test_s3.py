"""Object storage, against a real S3 server on loopback."""

import contextlib

import pytest
from pyarrow import fs

from oracle import column
from sparktfrecord import (
    read_tfrecord,
    spark_read_tfrecord,
    spark_register_tfrecord,
    spark_write_tfrecord,
    tfrecord_info,
    write_tfrecord,
)
from sparktfrecord.errors import PathError, PathExistsError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import Resolver

SECRET = "hadoop-secret-value"


@pytest.fixture
def store(s3_endpoint):
    return fs.S3FileSystem(endpoint_override=s3_endpoint)


def files(store, folder):
    return [
        one.path
        for one in store.get_file_info(fs.FileSelector(folder, recursive=True))
        if one.is_file
    ]


def test_every_mode_works_on_s3(s3_endpoint, store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    path = "s3://bucket/modes/with space"
    write_tfrecord({"x": [True, False], "k": ["a/b", "c"]}, path, partition_by="k")
    with pytest.raises(PathExistsError):
        write_tfrecord({"x": [1]}, path)
    write_tfrecord(
        {"x": [True], "k": ["c"]}, path, mode="append", partition_by="k", compression="gzip"
    )
    assert read_tfrecord(path).to_pydict() == {"x": [True, False, True], "k": ["a/b", "c", "c"]}
    assert tfrecord_info(f"{path}/*/*.gz").records == 1
    write_tfrecord({"x": [7]}, path, mode="overwrite")
    assert column(path) == [7]
    assert len(files(store, "bucket/modes")) == 2


def test_credentials_in_a_uri_stay_out_of_errors(s3_endpoint):
    query = f"?endpoint_override={s3_endpoint.removeprefix('http://')}&scheme=http&region=us-east-1"
    write_tfrecord({"x": [1]}, f"s3://key:{SECRET}@bucket/uri.tfrecord{query}")
    assert column(f"s3://key:{SECRET}@bucket/uri.tfrecord{query}") == [1]
    for path in (
        f"s3://key:{SECRET}@bucket/typo{query}",
        f"s3://key:{SECRET}/x@bucket/a{query}&no=such",
    ):
        with pytest.raises(PathError, match=r"s3://bucket[/:]") as caught:
            read_tfrecord(path)
        assert SECRET not in str(caught.value)


def test_spark_uses_its_hadoop_settings(s3_endpoint, store, spark):
    session = spark.newSession()
    session.conf.set("fs.s3a.bucket.bucket.endpoint", s3_endpoint.removeprefix("http://"))
    session.conf.set("fs.s3a.connection.ssl.enabled", "false")
    session.conf.set("fs.s3a.access.key", "hadoop-key")
    session.conf.set("fs.s3a.secret.key", SECRET)
    spark_write_tfrecord(session.range(10), "s3a://bucket/spark")
    table = spark_read_tfrecord(session, "s3a://bucket/spark")
    assert [row.id for row in table.collect()] == list(range(10))
    assert SECRET not in table._jdf.queryExecution().toString()
    assert all(
        SECRET.encode() not in store.open_input_file(one).read()
        for one in files(store, "bucket/spark")
    )

    spark_register_tfrecord(session)
    assert session.read.format("tfrecord").load("s3a://bucket/spark").count() == 10
    session.conf.set("fs.defaultFS", "s3a://bucket")
    assert spark_read_tfrecord(session, "/spark").count() == 10


def test_schemes_are_resolved_or_named():
    location = Resolver().one(
        "gs://anonymous:@bucket/a//b/?scheme=http&endpoint_override=127.0.0.1:9"
    )
    assert (location.store.endpoint, location.path) == ("http://127.0.0.1:9", "bucket/a/b")
    with pytest.raises(PathError, match='"ftp://" is not supported'):
        read_tfrecord("ftp://localhost/data")


@pytest.mark.parametrize("is_rival_killed", [False, True])
@pytest.mark.parametrize("late", [".tfrecord", ".json"])
def test_a_copy_that_lands_after_another_overwrite_began_mixes_nothing(
    late, is_rival_killed, s3_endpoint, monkeypatch
):
    """A shard's copy, or the commit's, is under way while a whole second write runs."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    path, seen = f"s3://bucket/late{late}{is_rival_killed}", []
    write_tfrecord({"x": [1]}, path)
    method = "move_to_new" if late == ".json" else "move_to"
    move, land = Location.move_to, getattr(Location, method)

    def rival_move(source, target):
        if is_rival_killed and target.name.endswith(".tfrecord"):
            raise PathError("killed")
        move(source, target)

    def slow_move(source, target):
        if not target.name.endswith(late):
            return land(source, target)
        content = source.read_bytes()
        monkeypatch.setattr(Location, method, land)
        monkeypatch.setattr(Location, "move_to", rival_move)
        with contextlib.suppress(PathError):
            write_tfrecord({"x": [3]}, path, mode="overwrite")
        monkeypatch.setattr(Location, "move_to", move)
        source.write_bytes(content)
        has_landed = land(source, target)
        seen.append(column(path))
        return has_landed

    monkeypatch.setattr(Location, method, slow_move)
    with pytest.raises(PathError, match="Another write took over"):
        write_tfrecord({"x": [2]}, path, mode="overwrite")
    assert [*seen, column(path)] == [[1] if is_rival_killed else [3]] * 2
