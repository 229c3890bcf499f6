"""Appends that are safe to repeat, and that cost the same however many came before."""

import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from oracle import column
from sparktfrecord import TFRecordError, TFRecordWarning, read_tfrecord, write_tfrecord
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import Resolver
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import write_options
from sparktfrecord.threads import Workers


def append(path, name, number, **options):
    write_tfrecord({"x": [number], "day": [number % 2]}, path, write_id=(name, number), **options)


def test_a_repeated_write_id_adds_nothing(tmp_path):
    for name, number in [("a", 0), ("a", 1), ("b", 1), ("a", 5)]:
        append(tmp_path, name, number)
    for name, number in [("a", 5), ("a", 3), ("b", 1)]:
        with pytest.warns(TFRecordWarning, match=f'Nothing was written.*"{name}"'):
            append(tmp_path, name, number)
    assert sorted(column(tmp_path, "x")) == [0, 1, 1, 5]


@pytest.mark.parametrize("mode", ["overwrite", "overwrite_partitions"])
def test_write_ids_outlast_a_compaction(mode, tmp_path):
    for number in range(4):
        append(tmp_path, "a", number, partition_by="day")
    rows = read_tfrecord(tmp_path, filter="true" if mode == "overwrite" else "day = 1")
    write_tfrecord(rows, tmp_path, mode=mode, partition_by="day")
    with pytest.warns(TFRecordWarning):
        append(tmp_path, "a", 3, partition_by="day")
    append(tmp_path, "a", 4, partition_by="day")
    assert sorted(column(tmp_path, "x")) == [0, 1, 2, 3, 4]


def test_an_emptied_folder_starts_a_new_count(tmp_path):
    append(tmp_path, "a", 7)
    next(tmp_path.glob("part*")).unlink()
    append(tmp_path, "a", 0)
    assert column(tmp_path, "x") == [0]


@pytest.mark.filterwarnings("ignore:Nothing was written")
def test_a_slower_clock_does_not_hide_a_write(tmp_path, monkeypatch):
    append(tmp_path, "a", 0)
    monkeypatch.setattr(time, "time_ns", lambda: int((time.time() - 60) * 1e9))
    append(tmp_path, "a", 1)
    append(tmp_path, "a", 1)
    assert column(tmp_path, "x") == [0, 1]


@pytest.mark.filterwarnings("ignore:Nothing was written")
@pytest.mark.parametrize("store", ["disk", "S3"])
def test_tries_at_one_append_that_run_together_add_it_once(store, tmp_path, request):
    path = tmp_path
    if store == "S3":
        path = f"s3://bucket/{tmp_path.name}?endpoint_override={request.getfixturevalue('s3_endpoint')}"
    rounds = 40 if store == "disk" else 4
    with ThreadPoolExecutor(3) as pool:
        for number in range(rounds):
            tries = [pool.submit(append, path, "a", number) for _ in range(3)]
            assert all(isinstance(one.exception(), TFRecordError | None) for one in tries)
            append(path, "a", number)
    assert column(path, "x") == list(range(rounds))


@pytest.mark.parametrize(
    "options",
    [{"mode": "overwrite", "write_id": ("a", 1)}, {"write_id": "a"}, {"write_id": ("a", -1)}],
)
def test_a_bad_write_id_is_refused(options, tmp_path):
    with pytest.raises(TFRecordError, match="`write_id`"):
        write_tfrecord({"x": [1]}, tmp_path, **options)


@pytest.mark.parametrize("partition_by", [None, "day"])
def test_an_append_opens_no_more_files_for_the_appends_before_it(
    partition_by, tmp_path, monkeypatch
):
    calls, counts = [], []

    def noting(method):
        return lambda *given, **named: calls.append(1) or method(*given, **named)

    for name in ("open", "read_bytes", "entries", "info"):
        monkeypatch.setattr(Location, name, noting(getattr(Location, name)))
    for number in range(30):
        calls.clear()
        append(tmp_path, "a", number, partition_by=partition_by)
        counts.append(len(calls))
    assert counts[-1] == counts[3]
    with pytest.raises(TFRecordError, match='"x" is int64'):
        write_tfrecord(
            {"x": ["text"], "day": [0]}, tmp_path, mode="append", partition_by=partition_by
        )
    if partition_by:
        shutil.rmtree(tmp_path / "day=0")
        append(tmp_path, "a", 30, partition_by="day")
        assert sorted(column(tmp_path, "x")) == [*range(1, 30, 2), 30]


def test_tasks_of_a_wide_table_report_little_and_are_still_judged_together(tmp_path):
    def write(name, last_value):
        table = pa.table({f"x{at}": np.array([0.5]) for at in range(60)})
        unset = dict.fromkeys(["mode", "compression", "partition_by", "max_records_per_file"])
        options = write_options(
            table.schema, record_type="Example", doubles="check", vectors="dense", **unset
        )
        job = Write(Resolver().one(tmp_path / name), options)
        job.stages_summaries = True
        with job.transaction:
            tasks = [job.stage(table.to_batches()) for _ in range(520)]
            tasks.append(job.stage(table.set_column(59, "x59", [[last_value]]).to_batches()))
            assert len(pickle.dumps(tasks[0])) < 2500
            job.publish_tasks(tasks, Workers(2))

    write("sound", 1.5)
    assert len(read_tfrecord(tmp_path / "sound", columns="x0")) == 521
    with pytest.raises(TFRecordError, match=r'"x59".*123456789'):
        write("changed", 123456789.0)
