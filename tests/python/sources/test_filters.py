"""`filter`: the rows that it keeps, and the files that it never opens."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from command_line import run
from sparktfrecord import (
    TFRecordError,
    batches_rows,
    parquet_batches,
    read_tfrecord,
    tfrecord_batches,
    tfrecord_stats,
    write_tfrecord,
)
from sparktfrecord.files.locations import Location

TABLE = pa.table(
    {
        "id": range(60),
        "price": np.arange(60) / 10,
        "name": [f"customer number {id // 10}" if id < 30 else f"é{id}" for id in range(60)],
        "when": [datetime.date(2024, 1, 1) + datetime.timedelta(id) for id in range(60)],
        "note": [None if id < 50 else 1 for id in range(60)],
        "day": [id // 20 for id in range(60)],
    }
)


@pytest.fixture
def opened(monkeypatch):
    """The data files that have been opened."""
    files, original = set(), Location.open

    def noting(location, **options):
        if not location.name.startswith("."):
            files.add(location)
        return original(location, **options)

    monkeypatch.setattr(Location, "open", noting)
    return files


@pytest.mark.parametrize(
    ("condition", "ids", "files"),
    [
        ("day = 1", range(20, 40), 2),
        ("DAY % 2 = 1 AND id >= 35", range(35, 40), 1),
        ("id IN (3, 57) OR day > 5", [3, 57], 2),
        ("NOT (price > 0.95)", range(10), 1),
        ("name >= 'é55'", range(55, 60), 1),
        ("name = 'customer number 1'", range(10, 20), 3),
        ("`when` BETWEEN '2024-01-12' AND DATE '2024-01-13'", [11, 12], 1),
        ("note IS NOT NULL", range(50, 60), 1),
        ("note = 2", [], 0),
        ((pc.field("day") == 2) & (pc.field("id") < 42), [40, 41], 1),
    ],
    ids=str,
)
def test_what_cannot_match_is_never_opened(condition, ids, files, tmp_path, opened):
    write_tfrecord(TABLE, tmp_path, partition_by="day", max_records_per_file=10)
    found = read_tfrecord(tmp_path, filter=condition, columns="id")
    assert (found["id"].to_pylist(), len(opened)) == (list(ids), files)
    assert read_tfrecord(tmp_path, filter=condition, n_max=1).schema == TABLE.schema


@pytest.mark.parametrize("condition", ["c0 = 2", "c99 = 2", "day = DATE '1970-01-03'"])
def test_a_wide_table_has_ranges_for_its_dates_and_its_outer_columns(condition, tmp_path, opened):
    wide = pa.table({f"c{at}": range(4) for at in range(100)})
    wide = wide.add_column(50, "day", pa.array(range(4), pa.int32()).cast(pa.date32()))
    write_tfrecord(wide, tmp_path, max_records_per_file=1)
    assert (read_tfrecord(tmp_path, filter=condition), len(opened)) == (wide[2:3], 1)


def test_other_tools_partitions_and_row_groups_are_pruned_too(tmp_path, opened):
    write_tfrecord(TABLE, tmp_path / "ours", partition_by="day")
    for file in (tmp_path / "ours").glob("*/part*"):
        (folder := tmp_path / "theirs" / file.parent.name).mkdir(parents=True)
        file.rename(folder / "data")
    opened.clear()
    assert len(read_tfrecord(tmp_path / "theirs", filter="day = 1 AND id < 25")) == 5
    assert [file.parent.name for file in opened] == ["day=1"]
    pq.write_to_dataset(TABLE, tmp_path / "parquet", ["day"], row_group_size=5)
    opened.clear()
    batches = parquet_batches(
        tmp_path / "parquet", features="id", filter="day = 1 AND id < 23", output="numpy"
    )
    assert [batch["id"].tolist() for batch in batches] == [[20, 21, 22]]
    assert [file.parent.name for file in opened] == ["day=1"]
    assert batches._loader.source.inner.rows == 5


def test_a_file_that_another_tool_wrote_anew_has_no_ranges(tmp_path):
    write_tfrecord({"x": [1]}, file := tmp_path / "a.tfrecord")
    write_tfrecord({"x": [9]}, tmp_path / "b.tfrecord")
    file.write_bytes((tmp_path / "b.tfrecord").read_bytes())
    assert read_tfrecord(file, filter="x = 9")["x"].to_pylist() == [9]


@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": True}, {"shuffle": True, "shuffle_bytes": 500}, {"cache_dir": "cache"}],
    ids=str,
)
def test_filtered_batches_have_a_length_and_learn_from_their_own_rows(
    options, batches_of, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    ids = np.arange(200)
    columns = {
        "id": ids,
        "x": pa.array(ids * 1.0, mask=ids % 3 == 0),
        "y": [f"c{id % 3}" for id in ids],
    }
    batches_for = batches_of(columns, 70)
    for condition, kept in (
        ("x IS NOT NULL", ids % 3 != 0),
        ("x > 100", (ids % 3 != 0) & (ids > 100)),
    ):
        training, held_out = batches_for(
            8,
            label="y",
            normalize=["x"],
            filter=condition,
            validation_split=0.2,
            output="numpy",
            **{"shuffle": False} | options,
        )
        seen = [np.concatenate([batch["id"] for batch, _ in side]) for side in (training, held_out)]
        assert sorted(np.concatenate(seen)) == ids[kept].tolist()
        assert len(training) == -(-len(seen[0]) // 8) and training.levels == ["c1", "c2"]
        assert training.plan.means["x"] == pytest.approx(seen[0].mean())
        assert batches_rows(held_out)["id"].to_pylist() == seen[1].tolist()


def test_a_filtered_shuffle_of_plain_shards_is_a_full_one(tmp_path):
    write_tfrecord({"id": np.arange(100_000)}, tmp_path)
    batches = tfrecord_batches(
        tmp_path, 1000, filter="id % 2 = 1", shuffle=True, shuffle_bytes=10_000, output="numpy"
    )
    found = [batch["id"] for batch in batches]
    assert sorted(np.concatenate(found)) == list(range(1, 100_000, 2))
    assert np.ptp(found[0]) > 90_000


def test_batches_pass_over_damage_on_request(tmp_path):
    write_tfrecord({"id": range(100)}, tmp_path)
    (file,) = tmp_path.glob("part*")
    content = bytearray(file.read_bytes())
    content[len(content) // 2 + 20] ^= 1
    file.write_bytes(content)
    with pytest.warns(match="Skipped"):
        batches = tfrecord_batches(tmp_path, 33, shuffle=True, on_error="skip", output="numpy")
    assert len(batches) == 3 and len({id for batch in batches for id in batch["id"]}) == 99


def test_other_readers_filter_too(tmp_path):
    write_tfrecord(TABLE, data := tmp_path / "data")
    assert (
        tfrecord_stats(data, filter="id < 7").rows
        == tfrecord_stats(TABLE, filter="id < 7").rows
        == 7
    )
    assert (
        run("head", data, "--filter", "id = 31", "--columns", "name", "--json")
        == '{"name": "é31"}\n'
    )
    assert run("convert", data, tmp_path / "a.parquet", "--filter", "day = 2") == "Wrote 20 rows\n"


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("nope = 1", 'names "nope"'),
        ("id = 1; DROP TABLE x", "not a SQL condition"),
        ("id + 1", "not true or false"),
        ("reflect('java.lang.System', 'exit') = 1", "not supported"),
        ("(" * 5000 + "id = 1" + ")" * 5000, "nests too deeply"),
        (lambda row: True, "SQL text or a pyarrow expression"),
    ],
    ids=range(6),
)
def test_a_bad_condition_is_refused(condition, expected, tmp_path):
    write_tfrecord(TABLE, tmp_path)
    with pytest.raises(TFRecordError, match=expected):
        read_tfrecord(tmp_path, filter=condition)
