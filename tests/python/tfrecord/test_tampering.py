"""Shards and manifests changed behind our back: the rows are the files' own, or an error."""

import random
import shutil

import pytest
import tensorflow as tf

from oracle import example, examples, payloads, shards, write_records
from sparktfrecord import (
    read_tfrecord,
    tfrecord_batches,
    tfrecord_dataset,
    tfrecord_info,
    tfrecord_spec,
    write_tfrecord,
)
from sparktfrecord.errors import RecordError


def add(folder, pick):
    write_records(folder / "other", [example(x=[pick.randrange(99)], tokens=[1, 2, 3])] * 2)


def remove(folder, pick):
    pick.choice(shards(folder)).unlink()


def replace(folder, pick):
    write_records(pick.choice(shards(folder)), [example(x=[7], tokens=[8])])


def replace_with_the_same_size(folder, pick):
    shard = pick.choice(shards(folder))
    write_records(shard, payloads(shard)[::-1])


def swap(folder, pick):
    first, second = pick.sample(shards(folder), 2)
    content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(content)


def copy(folder, pick):
    shutil.copy(pick.choice(shards(folder)), folder / f"copy-{pick.random()}")


def extend(folder, pick):
    shard = pick.choice(shards(folder))
    write_records(shard, [*payloads(shard), example(x=[5])])


def drop_manifest(folder, pick):
    for manifest in sorted(folder.glob(".*"))[:1]:
        manifest.unlink()


def damage_manifest(folder, pick):
    for manifest in sorted(folder.glob(".*"))[-1:]:
        content = bytearray(manifest.read_bytes())
        digits = [at for at, byte in enumerate(content) if chr(byte).isdigit()]
        content[pick.choice(digits)] ^= 1
        manifest.write_bytes(content[: pick.choice([None, None, len(content) // 2])])


def copy_manifest(folder, pick):
    for manifest in sorted(folder.glob(".*"))[:1]:
        shutil.copy(manifest, folder / f".tfrecord-{pick.getrandbits(80):020x}.json")


CHANGES = [add, remove, replace, replace_with_the_same_size, swap, copy, extend]
CHANGES += [drop_manifest, damage_manifest, copy_manifest]


@pytest.mark.filterwarnings("ignore::sparktfrecord.TFRecordWarning")
@pytest.mark.parametrize("seed", range(30))
def test_every_reader_agrees_with_tensorflow(seed, tmp_path):
    pick = random.Random(seed)
    for start in (0, 10):
        table = {"x": range(start, start + 7), "tokens": [[start, 1]] * 7}
        write_tfrecord(table, tmp_path, mode="append", max_records_per_file=3)
    written = {file: file.read_bytes() for file in shards(tmp_path)}
    manifests = {file.read_bytes() for file in tmp_path.glob(".*")}
    for change in [CHANGES[seed % len(CHANGES)], *pick.sample(CHANGES, seed // len(CHANGES))]:
        change(tmp_path, pick)

    expected = [(row["x"][0], row.get("tokens")) for row in examples(tmp_path)]
    found = read_tfrecord(tmp_path, on_error="skip").to_pylist()
    assert [(row["x"], row["tokens"]) for row in found] == expected
    info = tfrecord_info(tmp_path, on_error="skip")
    missing = sum(tokens is None for _, tokens in expected) / len(expected)
    assert info.records == len(expected)
    assert {one.name: one.missing for one in info.features} == pytest.approx(
        {"x": 0, "tokens": missing}
    )

    has_manifests = manifests <= {file.read_bytes() for file in tmp_path.glob(".*")}
    if not has_manifests or any(
        not one.exists() or one.read_bytes() != written[one] for one in written
    ):
        for read in (read_tfrecord, tfrecord_info, tfrecord_spec, tfrecord_batches):
            with pytest.raises(RecordError):
                read(tmp_path)
        return
    assert read_tfrecord(tmp_path).to_pylist() == found
    filled = [tokens or [] for _, tokens in expected]
    (records,) = tfrecord_dataset(tmp_path).batch(100)
    parsed = tf.io.parse_example(records, tfrecord_spec(tmp_path))
    assert [list(row) for row in parsed["tokens"].numpy()] == filled
    batches = tfrecord_batches(tmp_path, 1, fill=0)
    assert len(batches) == len(expected)
    found = [list(batch["tokens"].numpy()[0]) for batch in batches]
    assert [row for row, own in zip(found, filled, strict=True) if own] == [*filter(None, filled)]
