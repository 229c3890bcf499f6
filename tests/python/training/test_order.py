"""The order of rows: each once, exact resuming, any number of shards, and a true shuffle."""

import importlib.util
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparktfrecord import parquet_batches, read_tfrecord, tfrecord_batches, write_tfrecord
from sparktfrecord.errors import ArgumentError, RecordError
from sparktfrecord.tfrecord import gathering
from sparktfrecord.training import streamed
from stores import KINDS, flat, ids, numbered, stored

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=["numpy", "tensorflow", "torch", "jax"])
def output(request):
    if not importlib.util.find_spec(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("ORDER_SEEDS", "2"))))
@pytest.mark.parametrize("kind", KINDS)
def test_each_row_comes_once_and_steps_survive_resuming_and_resharding(
    kind, seed, output, tmp_path, monkeypatch
):
    draw = random.Random(f"{kind} {seed} {output}")
    rows, size = draw.randint(300, 900), draw.choice([6, 12, 60])
    table = numbered(rows, draw.choice([0, 8000]))
    monkeypatch.setattr(gathering, "_MAX_MAPPED_FILES", 128 * (seed % 2))
    make = stored(kind, table, tmp_path / "data", draw.choice([rows, 200, 37]))
    options = {"output": output, "shuffle": draw.random() < 0.8, "seed": seed}
    options["shuffle_bytes"] = draw.choice([1 << 27, table.nbytes // 5])
    whole = make(size, **options)
    epochs = [ids(whole) for _ in range(3)]
    for epoch in epochs:
        assert (sorted(flat(epoch)), len(epoch)) == (list(range(rows)), len(whole))
    assert (epochs[0] != epochs[1]) == options["shuffle"] == (flat(epochs[0]) != list(range(rows)))

    step = draw.randrange(len(whole))
    resumed = make(size, initial_epoch=1, initial_step=step, **options)
    assert [ids(resumed), ids(resumed)] == [epochs[1][step:], epochs[2]]

    shards = draw.choice([2, 3])
    shares = [
        ids(make(size // shards, num_shards=shards, shard_index=index, initial_epoch=2, **options))
        for index in range(shards)
    ]
    assert all(batch for share in shares for batch in share)
    steps = [flat(parts) for parts in zip(*shares, strict=True)]
    assert (steps[:-2], flat(steps)) == (epochs[2][: len(steps) - 2], flat(epochs[2]))


def test_two_shards_of_641_rows_have_the_same_steps(tmp_path):
    make = stored("plain", numbered(641), tmp_path / "data", 641)
    shares = [make(32, shuffle=True, output="numpy", num_shards=2, shard_index=at) for at in (0, 1)]
    found = [ids(share) for share in shares]
    assert [len(share) for share in shares] == list(map(len, found)) == [11, 11]
    assert sorted(flat(found[0] + found[1])) == list(range(641))
    with pytest.raises(ArgumentError, match="cannot give 2 shards the same number"):
        len(make(1, output="numpy", num_shards=2))


@pytest.mark.parametrize(("rows", "filler_bytes"), [(30, 0), (3000, 0), (100, 20_000)])
def test_a_peek_changes_no_epoch_but_part_of_one_does(rows, filler_bytes, output, tmp_path):
    make = stored("plain", numbered(rows, filler_bytes), tmp_path / "data", rows)
    peeked, plain = (make(10, shuffle=True, output=output) for _ in range(2))
    epochs = [ids(plain) for _ in range(3)]
    for _ in range(2):
        assert ids([next(iter(peeked))]) == epochs[0][:1]
    assert ids(peeked) == epochs[0]
    assert ids(batch for _, batch in zip(range(8), peeked, strict=False)) == epochs[1][:8]
    assert ids(peeked) == epochs[2]
    peeked.set_epoch(1)
    assert ids(peeked) == epochs[1]


def test_the_order_is_the_same_in_every_release(tmp_path):
    make = stored("plain", numbered(10), tmp_path / "data", 10)
    assert ids(make(10, shuffle=True, seed=1, output="numpy")) == [[6, 7, 8, 2, 9, 0, 3, 4, 5, 1]]


@pytest.mark.parametrize("kind", ["plain", "foreign", "cached"])
def test_plain_local_shards_are_fully_permuted(kind, tmp_path):
    make = stored(kind, numbered(20_000, 200), tmp_path / "data", 7000)
    small, large = (
        ids(make(500, shuffle=True, output="numpy", shuffle_bytes=size)) for size in (10**5, 10**9)
    )
    assert small == large
    # Rows that were neighbours are as far apart as any two would be.
    gaps = np.abs(np.diff(np.argsort(flat(small))))
    assert gaps.mean() == pytest.approx(20_000 / 3, rel=0.03)


@pytest.mark.parametrize(
    ("kind", "files", "most"),
    [("plain", 2, 0.05), ("gzip", 2, 0.05), ("parquet", 40, 0.2), ("foreign gzip", 40, 0.2)],
)
def test_sorted_labels_are_mixed_at_six_times_the_window(kind, files, most, tmp_path):
    rows, width, classes = 60_000, 100, 10
    bits = np.random.default_rng(0).integers(0, 2, (width, rows))
    table = pa.table(
        {f"f{at}": one for at, one in enumerate(bits)} | {"y": np.arange(rows) * classes // rows}
    )
    make = stored(kind, table, tmp_path / "data", rows // files)
    # About what a row takes as a record, or in Parquet's estimate.
    window = rows * width * (4 if kind == "parquet" else 14) // 6
    batches = make(rows // 20, label="y", output="numpy", shuffle_bytes=window)
    shares = [np.bincount(labels, minlength=classes) / len(labels) for _, labels in batches]
    assert np.abs(np.array(shares) - 1 / classes).sum(1).mean() / 2 <= most


@pytest.mark.parametrize("kind", ["plain", "gzip"])
def test_resuming_reads_nothing_that_went_before(kind, tmp_path, monkeypatch):
    make = stored(kind, numbered(4000, 1000), tmp_path / "data", 2000)
    gathered, check = [], gathering.Gatherer.check
    monkeypatch.setattr(
        gathering.Gatherer, "check", lambda *given: gathered.extend(given[2]) or check(*given)
    )
    monkeypatch.setattr(gathering, "read_runs", None)
    monkeypatch.setattr(streamed, "_Cursor", None)
    found = ids(make(100, shuffle=True, output="numpy", shuffle_bytes=10**6, initial_step=36))
    assert sorted(gathered) == sorted(flat(found)) and len(gathered) == 400


@pytest.mark.parametrize("kind", ["plain", "gzip"])
@pytest.mark.parametrize("fault", ["absent", "flipped", "cut", "another's"])
def test_an_index_is_only_a_help(kind, fault, tmp_path):
    rows = (
        numbered(3000, 1000)
        .take(np.arange(3000))
        .set_column(1, "other", [[b"x" * (at % 2000) for at in range(3000)]])
    )
    make = stored(kind, rows, tmp_path / "data", 2000)
    expected = ids(make(100, shuffle=True, output="numpy"))
    (index,) = (tmp_path / "data").glob(".*00000*.index")
    content = bytearray(index.read_bytes())
    content[len(content) // 2] ^= 1
    if fault == "another's":
        stored(kind, numbered(2000, 1000), tmp_path / "other", 2000)
        content = next((tmp_path / "other").glob(".*.index")).read_bytes()
    index.unlink() if fault == "absent" else index.write_bytes(
        content[:20] if fault == "cut" else content
    )
    assert ids(make(100, shuffle=True, output="numpy")) == expected


def test_indexes_come_and_go_with_their_shards(tmp_path):
    table = numbered(2400, 1000).append_column("day", [[1, 2] * 1200])
    for mode in ("error", "overwrite", "overwrite_partitions"):
        write_tfrecord(table, tmp_path, mode=mode, partition_by="day")
        shards, indexes = sorted(tmp_path.rglob("part-*")), sorted(tmp_path.rglob("*.index"))
        assert indexes == [one.with_name(f".tfrecord-{one.name}.index") for one in shards]
        assert len(shards) == 2


@pytest.mark.parametrize("kind", ["plain", "gzip", "foreign"])
def test_damage_under_a_shuffle_names_its_file_and_record(kind, tmp_path):
    table = pa.table(
        {"id": range(3000), "noise": [random.Random(at).randbytes(999) for at in range(3000)]}
    )
    batches = stored(kind, table, tmp_path / "data", 3000)(
        100, shuffle=True, output="numpy", shuffle_bytes=10**6
    )
    (file,) = (tmp_path / "data").glob("[po]*")
    content, status = bytearray(file.read_bytes()), file.stat()
    content[len(content) // 2 + 500] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(RecordError, match=rf"{file.name}, record 1[45]\d\d "):
        ids(batches)


@pytest.mark.parametrize("name", ["v1/example", "v1/sequence-exact-gzip", "index-v1"])
def test_stored_data_is_shuffled_whole(name, monkeypatch):
    if name == "index-v1":
        monkeypatch.setattr(gathering, "read_runs", None)
    column = "id" if name == "index-v1" else "small"
    expected = read_tfrecord(STORED / name)[column].fill_null(0).to_pylist()
    batches = tfrecord_batches(
        STORED / name, 7, column, shuffle=True, fill=0, output="numpy", shuffle_bytes=10**5
    )
    assert sorted(value for batch in batches for value in batch[column]) == sorted(expected)


def test_a_bucket_is_shuffled_by_its_index_and_can_be_cached(s3_endpoint, tmp_path):
    path = f"s3://bucket/shuffled?endpoint_override={s3_endpoint}"
    write_tfrecord(numbered(3000, 1000), path, mode="overwrite", max_records_per_file=1500)
    for options in ({"shuffle_bytes": 10**6}, {"cache_dir": tmp_path}):
        found = flat(ids(tfrecord_batches(path, 100, shuffle=True, output="numpy", **options)))
        assert sorted(found) == list(range(3000)) and np.mean(found[:1000]) == pytest.approx(
            1500, abs=200
        )


def test_a_cache_is_made_once_and_is_never_stale(tmp_path):
    def read():
        batches = parquet_batches(file, output="numpy", cache_dir=tmp_path / "cache")
        return [batch["x"].tolist() for batch in batches], list(
            (tmp_path / "cache").rglob("part-*")
        )

    pq.write_table(pa.table({"x": [0.1]}), file := tmp_path / "a.parquet")
    values, shards = read()
    assert (values, read(), shards[0].parent.stat().st_mode & 0o777) == (
        [[0.1]],
        (values, shards),
        0o700,
    )
    # As `cp -p` would: the same size, and the same time.
    pq.write_table(pa.table({"x": [0.2]}), other := tmp_path / "b")
    shutil.copystat(file, other)
    shutil.copy2(other, file)
    values, (shard,) = read()
    assert values == [[0.2]]
    shard.write_bytes(b"")
    assert read()[0] == [[0.2]]


def test_sample_files_are_cached_until_one_changes(tmp_path):
    def read():
        layout = {"file_column": "file", "file_values": "x", "file_root": tmp_path, "pad": 2}
        batches = parquet_batches(
            {"file": ["0", "1"]}, output="numpy", cache_dir=tmp_path / "cache", **layout
        )
        return next(iter(batches))["file"].tolist()

    for name, values in (("0", [1.0]), ("1", [2.0, 3.0])):
        pq.write_table(pa.table({"x": values}), tmp_path / name)
    assert read() == [[[1], [0]], [[2], [3]]]
    pq.write_table(pa.table({"x": [9.0]}), tmp_path / "0")
    assert read() == [[[9], [0]], [[2], [3]]]


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ["plain", "gzip", "foreign gzip"])
def test_blocks_are_bounded_by_decoded_bytes(kind, shuffle, tmp_path):
    """Many tiny rows make the mean small, and zeros make the files small."""
    table = pa.table({"x": [b""] * 100_000 + [bytes(1 << 18)] * 1000})
    make = stored(kind, table, tmp_path / "data", len(table))
    before, most, rows = pa.total_allocated_bytes(), 0, 0
    for batch in make(16, shuffle=shuffle, output="numpy", shuffle_bytes=16 << 20):
        most, rows = max(most, pa.total_allocated_bytes() - before), rows + len(batch["x"])
    assert rows == len(table) and most < 160 << 20
