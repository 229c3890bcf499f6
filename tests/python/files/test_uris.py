"""Paths, globs, and Hadoop's settings for the stores that they name."""

from pathlib import Path

import pytest

from oracle import column
from sparktfrecord import read_tfrecord, tfrecord_batches, tfrecord_info, write_tfrecord
from sparktfrecord.errors import LimitError, PathError, SetupError
from sparktfrecord.files.hadoop import REDACTED
from sparktfrecord.files.uri_parts import parse_uri
from sparktfrecord.files.uris import Resolver

# Nothing is sent there.
LOOPBACK = {"fs.s3a.endpoint": "127.0.0.1:9"}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("oss://bucket/x", '"oss://" is not supported'),
        ("dbfs:/x", "is not mounted"),
        ("abfss://container/x", "container@account"),
        ("s3://bucket/x?proxy=y", '"proxy" is not a setting'),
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
        ("x", "hdfs://cluster", "hdfs://cluster/"),
    ],
)
def test_a_hadoop_uri_takes_what_it_lacks_from_the_default(path, default, root):
    location = Resolver({"fs.defaultFS": default, "user.name": "me"}).one(path)
    assert str(location) == root + ("user/me/x" if path == "x" else "x")
    assert location.store.url == (None if root.endswith("///") else root[:-1])


def test_a_view_leads_to_the_store_behind_its_longest_link(tmp_path, monkeypatch):
    table = "fs.viewfs.mounttable.view"
    links = {"link./a": "hdfs://one/x/", "link./a/b": "s3a://two", "linkFallback": "hdfs://rest"}
    (tmp_path / "mounts.xml").write_text(
        "<configuration>"
        + "".join(
            f"<property><name>{table}.{name}</name><value>{uri}</value></property>"
            for name, uri in links.items()
        )
        + "</configuration>"
    )
    (tmp_path / "core-site.xml").write_text(
        '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
        '<xi:include href="mounts.xml"/></configuration>'
    )
    with pytest.raises(PathError, match=f"under no link of {table}"):
        Resolver().one("viewfs://view/a")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    found = Resolver({"fs.defaultFS": "viewfs://view"}).all(["/a/bc", "viewfs:/a/b/c", "/ab"])
    assert list(map(str, found)) == ["hdfs://one/x/bc", "s3a://two/c", "hdfs://rest/ab"]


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


ABFS = "abfss://c@a.dfs.core.windows.net/x"


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("s3a://b/x", "fs.s3a.encryption.algorithm", "SSE-C"),
        ("s3://k:s@b/x", "fs.s3a.bucket.b.server-side-encryption-algorithm", "CSE-KMS"),
        ("s3a://b/x", "fs.s3a.aws.credentials.provider", "com.example.VaultProvider"),
        ("s3://k:s@b/x", "fs.s3a.bucket.b.accesspoint.arn", "arn:aws:s3:::accesspoint/a"),
        ("s3a://b/x", "fs.s3a.proxy.host", "localhost"),
        ("s3a://b/x", "hadoop.security.credential.provider.path", "jceks://file/keys"),
        (ABFS, "fs.azure.account.auth.type.a.dfs.core.windows.net", "Custom"),
        (ABFS, "fs.azure.encryption.encoded.client-provided-key", "key"),
        (ABFS, "fs.azure.account.keyprovider", "a.b.ShellDecryptionKeyProvider"),
        ("gs://b/x", "fs.gs.encryption.key", "key"),
        ("gs://b/x", "fs.gs.auth.type", "ACCESS_TOKEN_PROVIDER"),
        ("gs://b/x", "google.cloud.auth.impersonation.service.account", "other"),
        ("hdfs://h/x", "fs.permissions.umask-mode", "u=rwx,g=,o="),
    ],
)
def test_a_security_setting_that_we_cannot_honour_is_refused_by_name(path, name, value):
    with pytest.raises(SetupError, match=f"cannot honour {name},"):
        Resolver(LOOPBACK | {name: value}).one(path)


def test_a_setting_for_new_objects_does_not_hinder_reading():
    resolver = Resolver(LOOPBACK | {"fs.s3a.create.storage.class": "glacier"})
    assert resolver.one("s3a://b/x").path == "b/x"
    with pytest.raises(SetupError, match=r"cannot honour fs\.s3a\.create\.storage\.class,"):
        resolver.one("s3a://b/x", for_writing=True)


def test_only_the_providers_that_the_session_lists_give_keys():
    settings = LOOPBACK | {"fs.s3a.access.key": "key", "fs.s3a.secret.key": "secret"}
    settings["fs.s3a.aws.credentials.provider"] = "a.b.ProfileCredentialsProvider"
    store = Resolver(settings).one("s3a://b/x").store
    assert store.keys is None and "env" not in store.key_sources


def test_a_key_that_spark_hides_never_signs_a_request(monkeypatch, tmp_path):
    settings = LOOPBACK | dict.fromkeys(("fs.s3a.access.key", "fs.s3a.secret.key"), REDACTED)
    assert Resolver(settings).one("s3a://b/x").store.keys[0] == "environment-key"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(SetupError, match='hides the keys that it has for the bucket "b"'):
        Resolver(settings).one("s3a://b/x")
    assert Resolver(settings).one("s3://k:s@b/x").store.keys == ("k", "s", None)


def test_a_setting_can_be_turned_off_for_one_bucket():
    settings = {"fs.s3a.encryption.algorithm": "AES256", "fs.s3a.bucket.b.encryption.algorithm": ""}
    assert Resolver(LOOPBACK | settings).one("s3a://b/x", for_writing=True).store.storage == ()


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
