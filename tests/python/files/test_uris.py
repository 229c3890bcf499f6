"""Paths, globs, and Hadoop's settings for the stores that they name."""

from pathlib import Path

import pytest

from oracle import column
from sparktfrecord import read_tfrecord, tfrecord_batches, tfrecord_info, write_tfrecord
from sparktfrecord.errors import LimitError, PathError, SetupError
from sparktfrecord.files.uris import Resolver, parse_uri

# Nothing is sent there.
LOOPBACK = {"fs.s3a.endpoint": "127.0.0.1:9"}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("dbfs:/x", '"dbfs://" is not supported'),
        ("DBFS:///x", '"dbfs://" is not supported'),
        ("abfss://container@account/x", '"abfss://" is not supported'),
        ("C:/x", '"c://" is not supported'),
        (Path("s3://bucket/x"), "as a string"),
        ("s3:/bucket/x", "names no bucket"),
        ("s3:///x", "names no bucket"),
        (" s3://bucket/x", "starts like one"),
        ("run:1/x", 'with "./" before it'),
        ("file:x", "starts like one"),
        ("file://x/y", 'names the host "x"'),
    ],
)
def test_a_uri_that_we_cannot_follow_never_becomes_a_local_folder(
    path, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PathError, match=message):
        write_tfrecord({"x": [1]}, path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("path", "default", "root"),
    [
        ("hdfs:/x", None, "hdfs:///"),
        ("hdfs:/x", "hdfs://cluster", "hdfs://cluster/"),
        ("hdfs:///x", "hdfs://localhost:8020/", "hdfs://localhost:8020/"),
        ("/x", "viewfs:///", "viewfs:///"),
        ("x", "viewfs://cluster", "viewfs://cluster/"),
    ],
)
def test_a_hadoop_uri_takes_what_it_lacks_from_the_default(path, default, root, monkeypatch):
    opened = []

    class FileSystem:
        def from_uri(uri):
            opened.append(uri)
            return "a file system", "/"

    monkeypatch.setattr("pyarrow.fs.FileSystem", FileSystem)
    location = Resolver({"fs.defaultFS": default, "user.name": "me"}).one(path)
    assert (opened, str(location)) == ([root], root + ("user/me/x" if path == "x" else "x"))


@pytest.mark.parametrize(
    "text",
    ["s3a://b/a b/%20#c", "hdfs://h:1/a:b/[0-9]?", "hdfs:/x", "file:/a?b=c", "a/b:c", "viewfs:///"],
)
def test_uris_split_as_hadoop_splits_them(text, spark):
    theirs, ours = spark._jvm.org.apache.hadoop.fs.Path(text).toUri(), parse_uri(text)
    assert ours[:3] == (theirs.getScheme() or "", theirs.getAuthority() or "", theirs.getPath())


@pytest.mark.parametrize("name", ["./run:1", "2024-01-01T10:00", "a?b=c#d"])
def test_a_local_name_may_hold_a_uris_punctuation(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tfrecord({"x": [1]}, name)
    assert column(f"file:{tmp_path / name}") == [1]


@pytest.mark.parametrize(
    ("name", "value", "is_readable"),
    [
        ("fs.s3a.encryption.algorithm", "SSE-KMS", True),
        ("fs.s3a.bucket.b.server-side-encryption-algorithm", "AES256", True),
        ("fs.s3a.acl.default", "BucketOwnerFullControl", True),
        ("fs.s3a.encryption.algorithm", "SSE-C", False),
        ("fs.s3a.assumed.role.arn", "arn:aws:iam::1:role/writer", False),
        ("fs.s3a.aws.credentials.provider", "a.b.AssumedRoleCredentialProvider", False),
        ("fs.s3a.requester.pays.enabled", "true", False),
    ],
)
def test_a_security_setting_that_we_cannot_honour_is_refused_by_name(name, value, is_readable):
    resolver = Resolver(LOOPBACK | {name: value})
    for path in ("s3a://b/x", "s3://k:s@b/x?region=us-east-1&endpoint_override=127.0.0.1:9"):
        with pytest.raises(SetupError, match=f"cannot honour {name},"):
            resolver.one(path, for_writing=True)
    if is_readable:
        assert resolver.one("s3a://b/x").path == "b/x"
    else:
        with pytest.raises(SetupError, match=name):
            resolver.one("s3a://b/x")


def test_a_key_that_spark_hides_never_signs_a_request():
    resolver = Resolver(LOOPBACK | {"fs.s3a.secret.key": "*********(redacted)"})
    with pytest.raises(SetupError, match='hides the keys that its session has for the bucket "b"'):
        resolver.one("s3a://b/x")
    assert resolver.one("s3://k:s@b/x?region=us-east-1&endpoint_override=127.0.0.1:9").path == "b/x"
    assert resolver.one("/x", for_writing=True).is_local


def test_a_setting_can_be_turned_off_for_one_bucket():
    settings = {"fs.s3a.encryption.algorithm": "AES256", "fs.s3a.bucket.b.encryption.algorithm": ""}
    assert Resolver(LOOPBACK | settings).one("s3a://b/x", for_writing=True).path == "b/x"


@pytest.fixture
def days(tmp_path):
    write_tfrecord({"x": [1, 2, 3], "day": [1, 2, 3]}, tmp_path, partition_by="day")
    return tmp_path


def test_paths_that_overlap_give_each_file_once(days):
    paths = [days / "day=[12]", days / "day={2,3,3}/*", days, days]
    assert column(paths) == [1, 2, 3]
    assert tfrecord_info(paths).records == len(tfrecord_batches(paths, 1)) == 3


@pytest.mark.parametrize(
    "pattern", ["day={1,9}", "day={1,9}/*", "{day=1/*,day=9/*}", "*/{part*,day=9}"]
)
def test_a_missing_name_in_braces_is_an_error_as_in_a_list(pattern, days):
    with pytest.raises(PathError, match=r"day=9\S* (does not exist|matches no file)"):
        read_tfrecord(days / pattern)


def test_braces_that_spell_too_many_names_are_refused(tmp_path):
    with pytest.raises(LimitError, match="braces"):
        read_tfrecord(tmp_path / ("{a,b}" * 40))
