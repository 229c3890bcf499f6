"""Replacing some partitions of a table, and writing straight into one."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from oracle import example, shards, write_records
from sparktfrecord import read_tfrecord, tfrecord_info, write_tfrecord
from sparktfrecord.errors import ArgumentError, DataLossError, PathError, RecordError, SchemaError
from sparktfrecord.files.locations import Location


def write(path, mode=None, **by_day):
    pairs = [(int(day[1:]), x) for day, values in by_day.items() for x in values]
    table = {"day": [day for day, _ in pairs], "x": [x for _, x in pairs]}
    table = pa.table(table, pa.schema({"day": "int64", "x": "int64"}))
    write_tfrecord(table, path, mode=mode, partition_by="day", max_records_per_file=1)


def rows(path, **options):
    return sorted((row["day"], row["x"]) for row in read_tfrecord(path, **options).to_pylist())


@pytest.fixture
def table(tmp_path):
    write(tmp_path / "t", d1=[10, 11], d2=[20], d3=[30, 31])
    return tmp_path / "t"


def test_only_the_partitions_written_are_replaced(table):
    write(table, "overwrite_partitions", d3=[32], d4=[40])
    assert rows(table) == [(1, 10), (1, 11), (2, 20), (3, 32), (4, 40)]
    assert tfrecord_info(table).records == len(shards(table)) == 5


def test_an_empty_table_replaces_nothing(table):
    before = rows(table)
    write(table, "overwrite_partitions")
    assert rows(table) == before


def test_manifests_do_not_pile_up(table):
    for x in range(4):
        for day in ("d1", "d2", "d3"):
            write(table, "overwrite_partitions", **{day: [x]})
            assert tfrecord_info(table).records == len(shards(table))
    assert rows(table) == [(1, 3), (2, 3), (3, 3)]
    assert len(list(table.glob(".*"))) == 3


def test_partitions_match_in_whatever_order_their_folders_nest(tmp_path):
    write_tfrecord({"a": [1, 1], "b": [1, 2], "x": [1, 2]}, tmp_path, partition_by=["a", "b"])
    new = {"a": [1], "b": [2], "x": [3]}
    write_tfrecord(new, tmp_path, mode="overwrite_partitions", partition_by=["b", "a"])
    assert sorted(read_tfrecord(tmp_path)["x"].to_pylist()) == [1, 3]


def test_another_tools_partitions_can_be_replaced_but_not_other_files(tmp_path):
    for day in (1, 2):
        write_records(tmp_path / f"day={day}" / "part-r-00000", [example(x=[day])])
    (tmp_path / "day=1" / "notes.txt").write_text("something precious")
    with pytest.raises(PathError, match=r"Refusing to overwrite.*notes\.txt"):
        write(tmp_path, "overwrite_partitions", d1=[5])
    (tmp_path / "day=1" / "notes.txt").unlink()
    write(tmp_path, "overwrite_partitions", d2=[5])
    assert rows(tmp_path) == [(1, 1), (2, 5)]


def test_a_type_may_change_only_if_no_partition_keeps_the_old_one(table):
    options = {"mode": "overwrite_partitions", "partition_by": "day"}
    with pytest.raises(SchemaError, match=r'"x" is int64 in .* but string'):
        write_tfrecord({"day": [1, 2], "x": ["a", "b"]}, table, **options)
    write_tfrecord({"day": [1, 2, 3], "x": ["a", "b", "c"]}, table, **options)
    assert rows(table) == [(1, "a"), (2, "b"), (3, "c")]


def test_the_mode_needs_the_tables_own_partition_columns(table):
    with pytest.raises(ArgumentError, match="needs `partition_by`"):
        write_tfrecord({"x": [1]}, table, mode="overwrite_partitions")
    with pytest.raises(SchemaError, match="is partitioned by"):
        write_tfrecord({"day": [1], "x": [1]}, table, mode="overwrite_partitions", partition_by="x")


def test_writes_to_different_partitions_at_once_all_succeed(table, monkeypatch):
    all_publishing, move = threading.Barrier(3, timeout=30), Location.move_to

    def together(source, target):
        if target.name.endswith(".tfrecord"):
            all_publishing.wait()
        move(source, target)

    monkeypatch.setattr(Location, "move_to", together)
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda day: write(table, "overwrite_partitions", **{f"d{day}": [0]}), (1, 2, 3)
            )
        )
    assert rows(table) == [(1, 0), (2, 0), (3, 0)]


@pytest.mark.parametrize("new", [{"x": [12]}, {"day": [1], "x": [12]}])
def test_overwriting_a_partitions_folder_replaces_that_partition(new, table):
    for _ in range(2):
        write_tfrecord(new, table / "day=1", mode="overwrite")
        assert rows(table) == [(1, 12), (2, 20), (3, 30), (3, 31)]
    write_tfrecord(new, table / "day=1", mode="append")
    assert rows(table / "day=1") == [(1, 12), (1, 12)]
    write(table, "overwrite_partitions", d1=[13])
    assert rows(table) == [(1, 13), (2, 20), (3, 30), (3, 31)]
    assert read_tfrecord(table).schema.field("day").type == pa.int64()


@pytest.mark.parametrize(
    ("folder", "new", "options", "error", "message"),
    [
        ("day=1", {"x": ["a"]}, {}, SchemaError, '"x" is int64 in .* but string'),
        ("day=one", {"x": [1]}, {}, SchemaError, '"one" of column "day" is not of its type'),
        ("hour=1", {"x": [1]}, {}, SchemaError, "is partitioned by"),
        ("day=1", {"x": [1], "k": [1]}, {"partition_by": "k"}, SchemaError, 'partitioned by "k"'),
        ("day=1", {"x": [1], "day": [2]}, {}, DataLossError, '"day" holds 2'),
    ],
)
def test_a_write_into_a_partition_must_fit_the_table(folder, new, options, error, message, table):
    before = rows(table)
    with pytest.raises(error, match=message):
        write_tfrecord(new, table / folder, mode="overwrite", **options)
    assert rows(table) == before


@pytest.mark.parametrize("mode", ["append", "overwrite_partitions", "into its folder"])
def test_a_partition_can_be_removed_by_hand_and_written_anew(mode, table):
    shutil.rmtree(table / "day=3")
    assert rows(table) == [(1, 10), (1, 11), (2, 20)]
    if mode == "into its folder":
        write_tfrecord({"x": [32]}, table / "day=3")
    else:
        write(table, mode, d3=[32])
    assert rows(table) == [(1, 10), (1, 11), (2, 20), (3, 32)]


def test_an_append_does_not_excuse_a_lost_shard_but_an_overwrite_mends_it(table):
    shards(table / "day=2")[0].unlink()
    write(table, "append", d2=[21])
    with pytest.raises(RecordError, match=r"day=2.* is missing"):
        read_tfrecord(table)
    write(table, "overwrite_partitions", d2=[22])
    assert (2, 22) in rows(table)
