"""Publishing when writes meet, when a move fails, and when the power may go."""

import itertools
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyarrow.fs import LocalFileSystem

from models import scaling
from oracle import column, example, write_records
from sparktfrecord import batch_predict, read_tfrecord, write_tfrecord
from sparktfrecord.errors import PathError, SchemaError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.stores.filesystems import ArrowStore
from sparktfrecord.files.uris import Resolver
from sparktfrecord.tfrecord import control
from sparktfrecord.tfrecord.recovery import settle


@pytest.fixture(params=["disk", "S3"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "disk":
        return str(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("s3_endpoint"))
    return f"s3://bucket/{uuid.uuid4().hex}"


def failure_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except PathError as error:
        return error


@pytest.mark.slow
@pytest.mark.parametrize("name", ["folder", "one.tfrecord"])
def test_of_two_writes_that_create_one_path_one_fails(name, folder):
    both_staged = threading.Barrier(2, timeout=30)

    def write(path, x):
        def parts():
            yield {"x": range(x, x + 1)}
            both_staged.wait()

        return failure_of(write_tfrecord, parts(), path)

    for attempt in range(10):
        path = f"{folder}/{attempt}/{name}"
        with ThreadPoolExecutor(2) as pool:
            failures = list(pool.map(write, [path] * 2, (0, 1)))
        assert failures.count(None) == 1, failures
        assert column(path) == [failures.index(None)]


def test_a_folder_that_appears_while_it_is_listed_was_empty(tmp_path):
    class Overtaken(LocalFileSystem):
        def get_file_info(self, selector):
            raise FileNotFoundError(2, selector.base_dir)

    assert Location(ArrowStore(Overtaken(), "file"), str(tmp_path)).entries() == []


@pytest.mark.parametrize("name", ["folder", "one.tfrecord"])
def test_a_write_that_stalls_in_its_commit_fails_if_another_gets_there(name, folder, monkeypatch):
    """The second write runs whole after the first has made its last check."""
    path, move_to_new = f"{folder}/{name}", Location.move_to_new
    monkeypatch.setattr("sparktfrecord.tfrecord.transaction.LEASE_SECONDS", 0)
    monkeypatch.setattr(
        "sparktfrecord.tfrecord.transaction.Transaction._renew_draft", lambda *_: None
    )

    def stalled(source, target):
        content = source.read_bytes()
        monkeypatch.setattr(Location, "move_to_new", move_to_new)
        write_tfrecord({"x": [2]}, path)
        if (
            not source.store.renames or name != "folder"
        ):  # As if the request were already on its way.
            source.parent.make_folder()
            source.write_bytes(content)
        return move_to_new(source, target)

    monkeypatch.setattr(Location, "move_to_new", stalled)
    assert failure_of(write_tfrecord, {"x": [1]}, path)
    assert column(path) == [2]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ({"x": ["a"]}, {}, r'"x" is string .*theirs holds it as int64 values'),
        ({"x": [0.5]}, {}, r'"x" is double .*theirs holds it as int64 values'),
        ({"x": [[[1]]]}, {"record_type": "SequenceExample"}, "holds it as int64 values"),
        ({"x": [1], "y": [1]}, {"partition_by": "x"}, "theirs is partitioned by nothing"),
    ],
)
def test_an_append_must_fit_another_tools_files(new, options, message, tmp_path):
    write_records(tmp_path / "theirs", [example(x=[1])])
    with pytest.raises(SchemaError, match=message):
        write_tfrecord(new, tmp_path, mode="append", **options)
    write_tfrecord({"x": [2], "y": ["a"]}, tmp_path, mode="append")
    assert sorted(column(tmp_path)) == [1, 2]


def test_appends_at_once_cannot_bring_types_that_clash(tmp_path, monkeypatch):
    write_tfrecord({"x": [1]}, tmp_path)
    move = Location.move_to

    def interrupted(source, target):
        if target.name.endswith(".tfrecord"):
            monkeypatch.undo()
            with pytest.raises(SchemaError, match="another write under way"):
                write_tfrecord({"y": ["a"]}, tmp_path, mode="append")
        move(source, target)

    monkeypatch.setattr(Location, "move_to", interrupted)
    write_tfrecord({"y": [2]}, tmp_path, mode="append")
    assert read_tfrecord(tmp_path).to_pydict() == {"x": [1, None], "y": [None, 2]}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("folder", {"mode": "overwrite", "max_records_per_file": 1}),
        ("folder", {"mode": "overwrite_partitions", "partition_by": "k"}),
        ("one.tfrecord", {"mode": "overwrite"}),
    ],
)
def test_new_files_are_synced_before_old_ones_go(name, options, tmp_path, monkeypatch):
    write_tfrecord({"x": [1, 2], "k": [1, 2]}, tmp_path / name, **options)
    old = {file.stat().st_ino for file in tmp_path.rglob("*") if file.is_file()}
    synced, fsync = set(), os.fsync

    def noted(descriptor):
        fsync(descriptor)
        if old <= {file.stat().st_ino for file in tmp_path.rglob("*")}:
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", noted)
    write_tfrecord({"x": [3, 4], "k": [1, 2]}, tmp_path / name, **options)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert {one.stat().st_ino for file in files for one in (file, file.parent)} <= synced


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.mark.parametrize("output_format", ["json", "csv"])
@pytest.mark.parametrize("is_lasting", [False, True])
def test_old_results_stay_if_a_move_fails(is_lasting, output_format, tmp_path, monkeypatch):
    (tmp_path / "in").write_text("1\nbad\n")
    old, new = scaling(tmp_path / "old", 2), scaling(tmp_path / "new", 3)

    def predict(model):
        prefix = tmp_path / "out" / "results"
        return batch_predict(tmp_path / "in", model, prefix, output_file_format=output_format)

    predict(old)
    (tmp_path / "in").write_text("worse\n1\n")
    before, move = contents(tmp_path / "out"), Location.move_to
    for failing in itertools.count():

        def fragile(source, target, moves=itertools.count(), failing=failing):  # noqa: B008
            number = next(moves)
            if number == failing or (is_lasting and number > failing):
                raise PathError("the move failed")
            move(source, target)

        monkeypatch.setattr(Location, "move_to", fragile)
        if not failure_of(predict, new):
            break
        assert contents(tmp_path / "out") == before
    assert failing >= 3
    assert contents(tmp_path / "out").keys() == before.keys()
    assert contents(tmp_path / "out") != before


def test_a_journal_that_appears_while_its_write_is_stopped_is_no_error(tmp_path, monkeypatch):
    folder, write = Resolver().one(tmp_path), control.new_write_id()
    journal, exists = control.control_file(folder, write, control.JOURNAL), Location.exists

    def appearing(location, **options):
        if location == journal and not looks:
            looks.append(location)
            journal.write_bytes(control.Journal(["part-new"], []).dump())
        return exists(location, **options)

    looks = []
    (tmp_path / "part-new").touch()
    monkeypatch.setattr(Location, "exists", appearing)
    settle(folder, write)
    assert list(tmp_path.iterdir()) == []
