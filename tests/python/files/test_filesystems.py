"""`filesystem`, Databricks's mounts, and paths as Windows spells them."""

import ntpath
import os
import uuid
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs

import sparktfrecord as stf
from oracle import column
from sparktfrecord.errors import ArgumentError, PathError, PathExistsError
from sparktfrecord.files.uris import Resolver, local_uri


@pytest.fixture(params=["arrow local", "subtree", "arrow S3", "memory", "folder", "wrapped"])
def place(request, tmp_path):
    """A file system, and a new folder's path on it."""
    name = uuid.uuid4().hex
    if request.param == "arrow S3":
        endpoint = request.getfixturevalue("s3_endpoint")
        return fs.S3FileSystem(endpoint_override=endpoint), f"bucket/{name}"
    return {
        "arrow local": (fs.LocalFileSystem(), str(tmp_path)),
        "subtree": (fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), name),
        "memory": (MemoryFileSystem(), f"memory://{name}"),
        "folder": (DirFileSystem(str(tmp_path), LocalFileSystem()), name),
        "wrapped": (fs.PyFileSystem(fs.FSSpecHandler(MemoryFileSystem())), f"/{name}"),
    }[request.param]


def test_writers_and_readers_take_any_file_system(place, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    on, path = {"filesystem": place[0]}, f"{place[1]}/data"
    stf.write_tfrecord({"x": [0, 0], "k": ["a", "z"]}, path, partition_by="k", **on)
    with pytest.raises(PathExistsError):
        stf.write_tfrecord({"x": [1]}, path, **on)
    for mode, x, k in [("overwrite", 1, "a"), ("append", 2, "b"), ("overwrite_partitions", 3, "b")]:
        stf.write_tfrecord({"x": [x], "k": [k]}, path, mode=mode, partition_by="k", **on)
    assert stf.read_tfrecord(path, **on).to_pydict() == {"x": [1, 3], "k": ["a", "b"]}
    assert (
        stf.tfrecord_info(f"{path}/k=*", **on).records == stf.tfrecord_stats(path, **on).rows == 2
    )
    assert [one.name for one in stf.tfrecord_schema(path, **on).feature] == ["x"]
    assert list(stf.tfrecord_spec(path, **on)) == ["x"]
    paths = [f"{path}/k=a", f"{path}/k=b"]
    (batch,) = stf.tfrecord_batches(paths, features="x", mix=[1, 1], output="numpy", **on)
    assert sorted(batch["x"]) == [1, 3]
    for mode in ("error", "overwrite"):
        stf.write_tfrecord({"x": [mode]}, f"{path}.tfrecord", mode=mode, **on)
    assert stf.read_tfrecord(f"{path}.tfrecord", **on).to_pydict() == {"x": ["overwrite"]}
    assert not list(elsewhere.iterdir())


def test_a_model_is_saved_and_scores_on_a_file_system(tmp_path):
    import keras

    memory, root = MemoryFileSystem(), f"/{uuid.uuid4().hex}"
    with memory.open(f"{root}/rows.parquet", "wb") as file:
        pq.write_table(pa.table({"x": np.float32([1, 2])}), file)
    batches = stf.parquet_batches(f"{root}/rows.parquet", filesystem=memory)
    inputs = stf.keras_inputs(batches)
    model = keras.Model(inputs, {"y": inputs["x"] * 2})
    stf.export_model(model, f"{root}/model", batches, filesystem=memory)
    stf.batch_predict(
        f"{root}/rows.parquet",
        f"{root}/model",
        f"file:{tmp_path}/out",
        output_file_format="parquet",
        filesystem=memory,
    )
    assert np.ravel(pq.read_table(tmp_path)["y"].to_pylist()).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("filesystem", "message"),
    [("s3", "must be a pyarrow or fsspec"), (fs.LocalFileSystem(), 'leave "scheme://" out')],
)
def test_what_is_no_file_system_or_not_its_path_is_refused(filesystem, message):
    with pytest.raises(ArgumentError, match=message):
        stf.read_tfrecord("s3://bucket/x", filesystem=filesystem)


def test_databricks_paths_go_through_their_mounts(tmp_path, monkeypatch):
    monkeypatch.setattr("sparktfrecord.files.uris.DBFS_MOUNT", str(tmp_path / "dbfs"))
    monkeypatch.setattr("sparktfrecord.files.uris.VOLUMES_PARENT", str(tmp_path))
    for path in ("dbfs:/mnt/x", "dbfs:/Volumes/main/x"):
        with pytest.raises(PathError, match="which is not mounted"):
            stf.write_tfrecord({"x": [1]}, path)
    (tmp_path / "dbfs").mkdir()
    (tmp_path / "Volumes").mkdir()
    stf.write_tfrecord({"x": [1]}, "dbfs:/mnt/x")
    assert column(tmp_path / "dbfs/mnt/x") == column("DBFS:///mnt/x") == [1]
    session = Resolver({"fs.defaultFS": "dbfs:///"})
    found = [session.one(path).path for path in ("/Volumes/main/x", "/mnt/x", "x", "file:/tmp/x")]
    inner = ["Volumes/main/x", "dbfs/mnt/x", "dbfs/x"]
    assert found == [*(f"{tmp_path}/{one}" for one in inner), "/tmp/x"]


@pytest.fixture
def windows(monkeypatch):
    """Windows's rules for paths, in the modules that spell them."""
    its_os = SimpleNamespace(path=ntpath, fsdecode=os.fsdecode, PathLike=os.PathLike)
    for module in ("uris", "uri_parts", "stores.filesystems"):
        monkeypatch.setattr(f"sparktfrecord.files.{module}.os", its_os)


@pytest.mark.parametrize(
    ("spelling", "path"),
    [
        (r"C:\Users\a b\data", "C:/Users/a b/data"),
        ("C:/Users/data/", "C:/Users/data"),
        ("file:/C:/Users/data", "C:/Users/data"),
        ("file:///C:/Users/data", "C:/Users/data"),
        (r"file:///C:\Users\data", "C:/Users/data"),
        ("file://C:/Users/data", "C:/Users/data"),
        (r"file://C:\Users\data", "C:/Users/data"),
        (r"\\server\share\data", "//server/share/data"),
        ("file://server/share/data", "//server/share/data"),
    ],
)
def test_a_windows_path_is_local_whatever_the_default(spelling, path, windows):
    resolver = Resolver({"fs.defaultFS": "hdfs://cluster"})
    location = resolver.one(spelling)
    assert (location.is_local, location.path) == (True, path)
    assert resolver.one(local_uri(path)) == location


def test_the_top_of_a_windows_path_is_its_drive_or_share(windows):
    assert local_uri(r"C:\Users\me\Temp") == "file:///C:/Users/me/Temp"
    assert Resolver().one(r"C:\a").parent.parent.path == "C:/"
    assert Resolver().one(r"\\server\share\a").parent.parent.path == "//server/share/"
