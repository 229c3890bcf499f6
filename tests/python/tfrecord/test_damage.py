"""Damaged files, and records that are odd but legal."""

import gzip
import struct

import numba
import pytest

from oracle import column, example, run_python, write_records
from sparktfrecord import TFRecordWarning, read_tfrecord, tfrecord_info
from sparktfrecord.codec.kernels.crc import length_checksum
from sparktfrecord.errors import LimitError, RecordError, SchemaError

RECORDS = [example(x=[index]) for index in range(5)]
FRAME = len(RECORDS[0]) + 16


@pytest.fixture
def sound(tmp_path):
    return write_records(tmp_path / "data", RECORDS)


def flip(file, *positions):
    content = bytearray(file.read_bytes())
    for position in positions:
        content[position] ^= 0x40
    file.write_bytes(content)


@pytest.mark.parametrize("position", range(FRAME))
def test_any_changed_byte_is_found_and_costs_only_its_record(position, sound):
    flip(sound, 2 * FRAME + position)
    with pytest.raises(RecordError, match=rf"data, record 3 \(byte offset {2 * FRAME}\).*checksum"):
        read_tfrecord(sound)
    with pytest.warns(TFRecordWarning, match=rf"Skipped 1 damaged record \({FRAME} bytes\)"):
        assert column(sound, on_error="skip") == [0, 1, 3, 4]


@pytest.mark.parametrize("kept", [1, 7, 11, 12, FRAME - 1])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_cut_short_is_damage_even_inside_a_header(kept, pack, sound):
    sound.write_bytes(pack(sound.read_bytes()[: 4 * FRAME + kept]))
    with pytest.raises(RecordError, match=rf"record 5 \(byte offset {4 * FRAME}.*cut short"):
        read_tfrecord(sound)
    with pytest.warns(TFRecordWarning, match=rf"\({kept} bytes\)"):
        assert column(sound, on_error="skip") == [0, 1, 2, 3]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_compressed_stream_that_is_cut_or_changed_is_damage(compression, tmp_path):
    file = write_records(tmp_path / "data", RECORDS, compression)
    whole = file.read_bytes()
    for content in (whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1]), whole[:20]):
        file.write_bytes(content)
        with pytest.raises(RecordError, match="compressed data"):
            read_tfrecord(file)


def test_skipping_counts_each_kind_of_damage_once(tmp_path):
    file = write_records(tmp_path / "data", [*RECORDS, b"\x0a\x09junk", *RECORDS])
    flip(file, 3, 3 * FRAME + 14)
    for read in (
        lambda: read_tfrecord(file, on_error="skip").num_rows,
        lambda: read_tfrecord(file, "x long", on_error="skip", batch_size=2).read_all().num_rows,
        lambda: tfrecord_info(file, on_error="skip").records,
    ):
        with pytest.warns(TFRecordWarning, match="Skipped 3 damaged records.*record 1 ") as caught:
            assert read() == 8
        assert len(caught) == 1


def test_among_many_small_files_the_one_at_fault_is_named(tmp_path):
    for day in range(9):
        write_records(tmp_path / f"day={day}" / "data", RECORDS[:2])
    write_records(tmp_path / "day=4" / "data", [RECORDS[0], b"\x0a\x09junk", RECORDS[1]])
    with pytest.raises(RecordError, match=rf"day=4/data, record 2 \(byte offset {FRAME}\)"):
        read_tfrecord(tmp_path)
    with pytest.warns(TFRecordWarning, match="Skipped 1 .*day=4/data, record 2 "):
        assert column(tmp_path, "day", on_error="skip") == sorted([*range(9)] * 2)
    write_records(tmp_path / "day=6" / "data", [example(x=[0.5])])
    with pytest.raises(SchemaError, match=r"float values in \S*day=6.* int64 values in \S*day=0"):
        read_tfrecord(tmp_path, on_error="skip")


def test_a_long_damaged_stretch_is_passed_over(sound):
    sound.write_bytes(sound.read_bytes() + bytes(9_000_001) + sound.read_bytes())
    with pytest.warns(TFRecordWarning, match="9,000,001 bytes"):
        assert column(sound, on_error="skip") == [0, 1, 2, 3, 4] * 2


def test_a_file_of_another_format_is_named(tmp_path):
    (tmp_path / "table.csv").write_text("id,name\n1,first row\n")
    with pytest.raises(RecordError, match=r"table\.csv.*CSV or other text file, not TFRecord"):
        read_tfrecord(tmp_path)


@numba.njit
def checksum_of(length):
    return length_checksum(length)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_huge_claimed_length_is_refused_with_no_allocation(pack, tmp_path):
    file = tmp_path / "data"
    for length, error, message in [(2**60, LimitError, "limit"), (2**30, RecordError, "cut short")]:
        file.write_bytes(pack(struct.pack("<QI", length, checksum_of(length)) + bytes(100)))
        with pytest.raises(error, match=message):
            read_tfrecord(file)


def test_a_huge_claimed_length_can_be_skipped(sound):
    header = struct.pack("<QI", 2**60, checksum_of(2**60))
    sound.write_bytes(sound.read_bytes() + header + sound.read_bytes())
    with pytest.warns(TFRecordWarning, match=r"\(12 bytes\).*the limit for a record"):
        assert column(sound, on_error="skip") == [0, 1, 2, 3, 4] * 2


def test_a_gzip_bomb_is_refused_long_before_its_end(tmp_path):
    file = tmp_path / "data"
    file.write_bytes(gzip.compress(bytes(2**24)) * 4096)  # 64 GiB of zeros
    with pytest.raises(RecordError, match=r"record 1 .*checksum"):
        read_tfrecord(file)
    with pytest.raises(LimitError, match="hold no record"):
        read_tfrecord(file, on_error="skip")


def test_an_entry_whose_replaced_key_is_not_text_is_refused(tmp_path):
    record = b"\x0a\x08\x0a\x06\x0a\x01%b\x0a\x01x"
    assert column(write_records(tmp_path / "data", [record % b"y"])) == [None]
    with pytest.raises(RecordError, match=r"not a tf\.train\.Example"):
        read_tfrecord(write_records(tmp_path / "data", [record % b"\xff"]))


@pytest.mark.slow
def test_mutated_records_agree_with_protobuf_or_are_refused():
    result = run_python("import fuzz; print(*fuzz.run(seed=0, rounds=6000))", NUMBA_BOUNDSCHECK="1")
    agreed, refused = map(int, result.stdout.split())
    assert agreed > 6000
    assert refused > 1000
