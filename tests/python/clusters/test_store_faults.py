"""Stores that throttle, lose connections and limit the size of a copy."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import proxy as faults
import sparktfrecord as stf
from sparktfrecord.errors import PathError
from sparktfrecord.files.uris import Resolver


@pytest.fixture(params=["s3", "azure", "gcs"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(server, use):
    with faults.proxy_to(server.port) as proxy:
        use(server.at(proxy.port))
        yield proxy


def once_for_each_kind(fault):
    """Strike the first request of each method, and the first for a shard's bytes or parts."""
    struck = set()

    def strike(request):
        has_range = bool({"range", "x-ms-range"} & set(request.headers))
        kind = request.method, has_range, "partNumber" in request.path
        if kind in struck or (fault == faults.CUT_SHORT and not kind[1]):
            return None
        struck.add(kind)
        return fault

    return strike, struck


@pytest.mark.parametrize("fault", [faults.THROTTLED, faults.DROPPED, faults.CUT_SHORT])
def test_a_request_that_fails_is_made_again(fault, server, proxy):
    table = pa.table({"x": np.random.default_rng(0).integers(2**62, size=500_000)})
    proxy.fault, struck = once_for_each_kind(fault)
    stf.write_tfrecord(table, path := server.new_path())
    assert struck
    struck.clear()
    assert stf.read_tfrecord(path).equals(table)
    assert struck


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_an_upload_that_reaches_s3_cut_short_is_sent_again(server, proxy):
    proxy.fault = lambda request: (400, "IncompleteBody") if len(proxy.requests) == 1 else None
    (location := Resolver().one(server.new_path())).write_bytes(b"whole")
    assert location.read_bytes() == b"whole"


@pytest.mark.parametrize("name", ["folder", "one.tfrecord"])
def test_a_commit_whose_answer_is_lost_succeeds_once(name, server, proxy):
    lost = itertools.count()

    def lose(request):
        is_commit = "if-none-match" in request.headers or "ifGenerationMatch=0" in request.path
        return faults.ANSWER_LOST if is_commit and next(lost) == 0 else None

    proxy.fault = lose
    stf.write_tfrecord({"x": [True]}, path := f"{server.new_path()}/{name}")
    assert next(lost) and stf.read_tfrecord(path).to_pydict() == {"x": [True]}


def test_equal_bytes_of_another_write_are_not_taken_for_our_own(server, use):
    use(server)
    folder = Resolver().one(server.new_path())
    for name in ("first", "second"):
        (folder / name).write_bytes(b"the same")
    assert (folder / "first").move_to_new(folder / "target")
    assert not (folder / "second").move_to_new(folder / "target")


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_an_upload_in_parts_succeeds_only_if_its_own_object_was_made(server, proxy):
    (location := Resolver().one(server.new_path())).write_bytes(b"old")

    def upload(*answers):
        left = iter(answers)
        proxy.fault = lambda request: (
            next(left) if request.method == "POST" and "uploadId" in request.path else None
        )
        with location.create() as file:
            file.write(bytes(9 << 20))

    with pytest.raises(OSError, match="NoSuchUpload"):
        upload((404, "NoSuchUpload"))
    assert location.read_bytes() == b"old"
    upload(faults.ANSWER_LOST, (404, "NoSuchUpload"))
    assert location.info().size == 9 << 20


def test_an_object_replaced_during_a_read_is_never_mixed(server, use):
    use(server)
    location = Resolver().one(server.new_path())
    location.write_bytes(b"a" * 200_000)
    with location.open() as file:
        location.write_bytes(b"b" * 200_000)
        with pytest.raises(OSError, match="replaced while it was being read"):
            file.read()


def test_a_bucket_that_does_not_exist_is_named(server, use):
    use(server)
    path = server.root.replace("bucket", "typo").replace("container", "typo")
    with pytest.raises(PathError, match=r"NoSuchBucket|ContainerNotFound|\"typo\" does not exist"):
        stf.write_tfrecord({"x": [1]}, f"{path}/data")


@pytest.mark.parametrize("server", ["s3"], indirect=True)
@pytest.mark.parametrize(
    "limit", [6 << 20, pytest.param(5 << 30, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
)
def test_a_file_that_s3_will_not_copy_in_one_request_is_published(
    limit, server, proxy, monkeypatch
):
    """MinIO copies any size, so the proxy refuses as AWS does."""
    if limit < 5 << 30:
        monkeypatch.setattr("sparktfrecord.files.stores.s3._MAX_COPY_BYTES", limit)
        monkeypatch.setattr("sparktfrecord.files.stores.s3._COPIED_PART_BYTES", limit)

    def refuse(request):
        is_copy = "x-amz-copy-source" in request.headers and "partNumber" not in request.path
        return (400, "InvalidRequest") if is_copy and request.path.endswith(".tfrecord") else None

    proxy.fault, rows = refuse, (limit >> 20) + 4
    path = f"{server.new_path()}/one.tfrecord"
    try:
        for first, mode in enumerate(["error", "overwrite"]):
            ids = range(first, first + rows)
            parts = (pa.table({"id": [id], "blob": [bytes([id % 256]) * 2**20]}) for id in ids)
            stf.write_tfrecord(parts, path, mode=mode)
            assert Resolver().one(path).info().size > limit
            assert stf.read_tfrecord(path, columns="id")["id"].to_pylist() == list(ids)
    finally:
        Resolver().one(path).parent.delete(is_folder=True)
