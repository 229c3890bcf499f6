"""Save modes, manifests, and what readers see when a write fails."""

import datetime
import itertools
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from oracle import column, example, run_python, shards, write_records
from sparktfrecord import TFRecordWarning, read_tfrecord, tfrecord_info, write_tfrecord
from sparktfrecord.errors import ArgumentError, PathError, PathExistsError, RecordError, SchemaError
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord import transaction

OLD, NEW = [1, 2, 3], [4, 5, 6]


class Killed(BaseException):
    pass


def write(values, path, **options):
    write_tfrecord({"x": values, "part": [x % 2 for x in values]}, path, **options)


def hidden(path):
    return sorted(file.suffix for file in path.rglob(".*"))


@pytest.mark.parametrize("name", ["folder", "file.tfrecord"])
def test_save_modes_act_as_for_parquet(name, tmp_path):
    path = tmp_path / name
    write(OLD, path)
    for mode in (None, "error", "ErrorIfExists"):
        with pytest.raises(PathExistsError, match="already exists"):
            write(NEW, path, mode=mode)
    write(NEW, path, mode="ignore")
    assert column(path) == OLD
    write(NEW, path, mode="overwrite")
    assert column(path) == NEW
    assert hidden(tmp_path) == [".json"]
    if path.is_dir():
        write(OLD, path, mode="append")
        assert column(path) == NEW + OLD
    else:
        with pytest.raises(ArgumentError, match="single file"):
            write(OLD, path, mode="append")


def test_single_files_share_a_folder_and_keep_their_types(tmp_path):
    write_tfrecord({"x": [True]}, tmp_path / "a.tfrecord")
    write_tfrecord({"x": [1]}, tmp_path / "b.tfrecord.gz")
    assert read_tfrecord(tmp_path / "a.tfrecord").schema.types == [pa.bool_()]
    assert tfrecord_info(tmp_path / "b.tfrecord.gz").compression == ["gzip"]
    with pytest.raises(ArgumentError, match=r"\.tfrecord\.gz"):
        write(OLD, tmp_path / "c.tfrecord", compression="gzip")


def test_a_table_can_be_read_from_and_written_to_one_path(tmp_path):
    write(OLD, tmp_path, max_records_per_file=1)
    write_tfrecord(read_tfrecord(tmp_path, batch_size=1), tmp_path, mode="overwrite")
    assert column(tmp_path) == OLD


@pytest.mark.parametrize("other", ["notes.txt", ".git/config", "train/part-0", "k=1/table.csv"])
def test_overwrite_refuses_a_folder_that_holds_anything_else(other, tmp_path):
    write(OLD, tmp_path)
    (tmp_path / other).parent.mkdir(exist_ok=True)
    (tmp_path / other).write_text("something precious")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(PathError, match="Refusing to overwrite"):
        write(NEW, tmp_path, mode="overwrite")
    assert sorted(tmp_path.rglob("*")) == before


def test_overwrite_replaces_a_connectors_output(tmp_path):
    write_records(tmp_path / "k=1" / "part-r-00000", [example(y=[1])])
    for name in ("_SUCCESS", "._SUCCESS.crc", "part-r-00001"):
        (tmp_path / name).touch()
    write(NEW, tmp_path, mode="overwrite")
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".tfrecord"]


def test_append_adds_columns_and_widens_types(tmp_path):
    write_tfrecord({"x": pa.array([1], pa.int8())}, tmp_path)
    write_tfrecord({"y": ["a"], "x": [2**40]}, tmp_path, mode="append", compression="gzip")
    assert read_tfrecord(tmp_path).to_pydict() == {"x": [1, 2**40], "y": [None, "a"]}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"x": ["a"]}, {}, '"x" is double in .* but string'),
        ({"x": [0.5]}, {"doubles": "exact"}, "same `doubles`"),
        ({"x": [0.5]}, {"record_type": "SequenceExample"}, "SequenceExample records"),
        ({"x": [0.5], "k": [1]}, {"partition_by": "k"}, 'partitioned by "k"'),
    ],
)
def test_append_refuses_what_could_not_be_read_back(table, options, message, tmp_path):
    write_tfrecord({"x": [0.5]}, tmp_path)
    with pytest.raises(SchemaError, match=message):
        write_tfrecord(table, tmp_path, mode="append", **options)
    assert column(tmp_path) == [0.5]


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("folder", "error", {"max_records_per_file": 1}),
        ("folder", "append", {"max_records_per_file": 1}),
        ("folder", "overwrite", {"max_records_per_file": 1}),
        ("folder", "overwrite", {"partition_by": "part"}),
        ("folder", "overwrite_partitions", {"partition_by": "part"}),
        ("file.tfrecord", "error", {}),
        ("file.tfrecord", "overwrite", {}),
    ],
)
def test_a_kill_at_any_step_leaves_the_old_data_or_the_new(
    name, mode, options, tmp_path, monkeypatch
):
    monkeypatch.setattr(transaction, "LEASE_SECONDS", 0.01)
    old = [] if mode == "error" else OLD
    new = old + NEW if mode == "append" else NEW
    outcomes = []
    for allowed in itertools.count():
        path = tmp_path / str(allowed) / name
        if old:
            write(old, path, **options)
        was_killed = write_until_killed(allowed, path, mode=mode, **options)
        found = visible(path)
        assert found in (old, new)
        if path.is_dir() and found:
            assert sorted(column(shards(path))) == found
        outcomes.append(found)
        write([7], path, mode="error" if not found else "overwrite", **options)
        assert column(path) == [7]
        assert hidden(path.parent) == [".json"]
        if not was_killed:
            break
    assert old in outcomes
    assert outcomes[-2:] == [new, new]


def write_until_killed(allowed, path, **options):
    """After some changes to the disk, let no more happen, as when the process dies."""
    steps = itertools.count()

    def mortal(method):
        def step(*arguments, **named):
            # Another thread renews the lease, as often as the clock has it.
            is_step = threading.current_thread() is threading.main_thread()
            if is_step and next(steps) >= allowed:
                raise Killed
            return method(*arguments, **named)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for method in (
            "create",
            "move_to",
            "move_to_new",
            "delete",
            "make_folder",
            "delete_if_empty",
        ):
            patch.setattr(Location, method, mortal(getattr(Location, method)))
        try:
            write(NEW, path, **options)
        except Killed:
            return True
    return False


def visible(path):
    try:
        return sorted(column(path))
    except PathError:
        return []


def test_a_really_killed_write_leaves_the_old_data(tmp_path):
    write(OLD, tmp_path)
    source = """
        import os, signal, sys, sparktfrecord

        def parts():
            yield {"x": range(100_000)}
            os.kill(os.getpid(), signal.SIGKILL)

        sparktfrecord.write_tfrecord(parts(), sys.argv[1], mode="overwrite")
    """
    assert run_python(source, tmp_path, check=False).returncode == -9
    assert hidden(tmp_path) == [".json", ".staging"]
    assert column(tmp_path) == OLD


def test_an_interrupt_cleans_up(tmp_path):
    def parts():
        yield {"x": range(100_000)}
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_tfrecord(parts(), tmp_path / "new" / "folder")
    assert list(tmp_path.iterdir()) == []


def test_appends_at_once_all_arrive(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda x: write([x] * 3, tmp_path, mode="append", max_records_per_file=1), range(24)
            )
        )
    assert sorted(column(tmp_path)) == sorted(list(range(24)) * 3)


def test_overwrites_at_once_never_mix_for_a_reader(tmp_path):
    write([0] * 4, tmp_path)
    done, seen = threading.Event(), set()

    def overwrite(x):
        try:
            write([x] * 4, tmp_path, mode="overwrite", max_records_per_file=1)
        except PathError as error:
            return str(error)

    def watch():
        while not done.is_set():
            try:
                seen.add(tuple(column(tmp_path)))
            except PathError as error:
                assert "Cannot read" in str(error), error  # Its files were replaced meanwhile.

    with ThreadPoolExecutor(3) as pool:
        watcher = pool.submit(watch)
        failures = [message for message in pool.map(overwrite, range(1, 60)) if message]
        done.set()
        watcher.result()
    assert all("Another write took over" in message for message in failures), failures
    assert len(failures) < 59
    assert all(len(rows) == 4 and len(set(rows)) == 1 for rows in {*seen, tuple(column(tmp_path))})


def test_an_overwrite_that_is_overtaken_while_publishing_publishes_nothing(tmp_path, monkeypatch):
    write(OLD, tmp_path)
    commit = Location.move_to_new

    def overtaken(source, target):
        monkeypatch.undo()
        write([7], tmp_path, mode="overwrite")
        return commit(source, target)

    monkeypatch.setattr(Location, "move_to_new", overtaken)
    with pytest.raises(PathError, match="Another write took over"):
        write(NEW, tmp_path, mode="overwrite")
    assert column(tmp_path) == [7]


def test_a_commit_whose_answer_is_lost_is_no_failure(tmp_path, monkeypatch):
    write(OLD, tmp_path)
    commit = Location.move_to_new

    def unanswered(source, target):
        commit(source, target)
        raise PathError("timed out")

    monkeypatch.setattr(Location, "move_to_new", unanswered)
    write(NEW, tmp_path, mode="append")
    assert column(tmp_path) == OLD + NEW


def test_a_journal_cannot_reach_outside_its_folder(tmp_path):
    write(OLD, tmp_path / "data")
    (tmp_path / "precious").touch()
    journal = tmp_path / "data" / f".tfrecord-{'0' * 20}.journal"
    journal.write_text(json.dumps({"adds": ["../precious"], "replaces": []}))
    with pytest.raises(PathError, match="is damaged"):
        write(NEW, tmp_path / "data", mode="append")
    assert (tmp_path / "precious").exists()


def test_files_that_no_manifest_lists_are_read_too(tmp_path):
    write_tfrecord({"x": [1, None]}, tmp_path, max_records_per_file=1)
    shutil.copy(shards(tmp_path)[0], tmp_path / "y-copy")
    write_records(tmp_path / "z", [example(y=[9])])
    assert read_tfrecord(tmp_path).to_pydict() == {
        "x": [1, None, 1, None],
        "y": [None, None, None, 9],
    }
    info = tfrecord_info(tmp_path)
    assert (info.records, info.features[0].missing) == (4, 0.5)


def test_a_copied_folder_keeps_its_types_and_a_renamed_shard_is_inferred(tmp_path):
    write_tfrecord({"x": [True]}, tmp_path / "a")
    copied = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    assert column(copied)[0] is True
    renamed = shutil.copy(shards(tmp_path / "a")[0], tmp_path / "renamed")
    assert read_tfrecord(renamed).schema.types == [pa.int64()]


def test_a_stray_file_never_loses_a_feature_to_a_partition_column(tmp_path):
    write(OLD, tmp_path, partition_by="part")
    write_records(tmp_path / "stray", [example(x=[4], part=[9])])
    with pytest.raises(SchemaError, match=r'"part" names folders here, but .*stray'):
        read_tfrecord(tmp_path)


def test_a_manifest_does_not_lend_its_types_to_other_files(tmp_path):
    day = datetime.date(1970, 1, 2)
    write_tfrecord({"x": [day], "kept": [day], "tokens": [[1, 2]]}, tmp_path)
    write_records(tmp_path / "z", [example(x=[5], tokens=[7])])
    with pytest.warns(TFRecordWarning, match='"x" come back as plain features'):
        found = read_tfrecord(tmp_path).to_pydict()
    assert found == {"x": [1, 5], "kept": [day, None], "tokens": [[1, 2], [7]]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"records":3', '"records":4', "damaged"),
        ("{", "", "damaged"),
        ('"version":1', '"version":2', "newer"),
    ],
)
def test_a_damaged_or_newer_manifest_gives_no_wrong_count(old, new, message, tmp_path):
    write(OLD, tmp_path)
    (manifest,) = tmp_path.glob(".*")
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(RecordError, match=message):
        tfrecord_info(tmp_path)
    with pytest.warns(TFRecordWarning, match=message):
        assert tfrecord_info(tmp_path, on_error="skip").records == 3
