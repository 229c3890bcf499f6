"""Odd and mutated records against protobuf's own parser. Run it with NUMBA_BOUNDSCHECK=1."""

import contextlib
import faulthandler
import itertools
import random
import resource
import struct
import tempfile
import time
import warnings
from pathlib import Path

from google.protobuf.message import DecodeError

from oracle import comparable, features, write_records
from random_tables import Generator
from sparktfrecord import TFRecordError, read_tfrecord, write_tfrecord
from sparktfrecord.errors import RecordError

KINDS = {"ints": 3, "floats": 2, "bytes": 1, "": 3, "a key longer than sixteen bytes": 1}


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


class Writer:
    """Writes what protobuf allows but common writers never do."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def some(self, make, most=3):
        """Join a few parts, with unknown fields among them."""
        parts = [make() for _ in range(self.random.choice([1, 1, 1, *range(most + 1)]))]
        if parts and self.random.random() < 0.15:
            unknown = [
                b"\x48\x96\x01",
                b"\x51" + bytes(8),
                field(99, b"?"),
                b"\x63\x6b\x08\x01\x6c\x64",
            ]
            parts.insert(self.random.randint(0, len(parts)), self.random.choice(unknown))
        return b"".join(parts)

    def run(self, kind):
        count, is_packed = self.random.choice([1, 1, 2, 40]), self.random.random() < 0.7
        if kind == 1:
            return field(1, self.random.randbytes(self.random.choice([0, 3, 17, 200])))
        if kind == 2:
            items = [struct.pack("<f", self.random.gauss(0, 1)) for _ in range(count)]
        else:
            items = [
                varint(self.random.getrandbits(self.random.randint(1, 64))) for _ in range(count)
            ]
        tag = b"\x0d" if kind == 2 else b"\x08"
        return field(1, b"".join(items)) if is_packed else b"".join(tag + item for item in items)

    def feature(self, kind):
        replaced = (
            field(kind % 3 + 1, b"") + field(kind, b"") if self.random.random() < 0.1 else b""
        )
        return replaced + self.some(lambda: field(kind, self.some(lambda: self.run(kind))))

    def entry(self, is_feature_list):
        key = self.random.choice(list(KINDS))

        def value():
            if is_feature_list:
                return self.some(lambda: field(1, self.feature(KINDS[key])))
            return self.feature(KINDS[key])

        parts = [field(2, value()) for _ in range(self.random.choice([1, 1, 1, 0, 2]))]
        name = f"steps {key}" if is_feature_list else key
        parts.insert(self.random.choice([0, 0, len(parts)]), field(1, name.encode()))
        return field(1, b"".join(parts))

    def record(self):
        def section():
            number = self.random.choice([1, 1, 2])
            return field(
                number, self.entry(number == 2) + self.some(lambda: self.entry(number == 2))
            )

        return self.some(section)

    def mutate(self, content):
        content = bytearray(content)
        for _ in range(self.random.choice([1, 1, 2, 5])):
            at = self.random.randint(0, len(content))
            interesting = self.random.choice([0, 1, 0x0A, 0x12, 0x1A, 0x7F, 0x80, 0xFF])
            new = self.random.choice(
                [b"", bytes([interesting]), self.random.randbytes(1), b"\xff" * 9]
            )
            content[at : at + self.random.choice([0, 1, 1, 4, 1000])] = new
        return bytes(content)

    def nudge(self, content):
        """Change one byte a little, which mostly leaves a record that parses."""
        content, at = bytearray(content), self.random.randrange(len(content))
        content[at] ^= 1 << self.random.randrange(8)
        return bytes(content)


def as_lists(row):
    def wire(value):
        if isinstance(value, list):
            return [wire(item) for item in value]
        return value.encode() if isinstance(value, str) else value

    listed = {key: one if isinstance(one, list) else [one] for key, one in row.items()}
    return {key: wire(one) for key, one in listed.items() if one != [None]}


def agrees(payload, file):
    """Return False if we refuse the record. If we accept it, protobuf must read the same."""
    try:
        (row,) = read_tfrecord(write_records(file, [payload])).to_pylist() or [{}]
    except TFRecordError:
        return False
    try:
        expected = {key: one for key, one in features(payload).items() if one is not None}
    except DecodeError:
        raise AssertionError(f"accepted what protobuf refuses: {payload.hex()}") from None
    assert comparable(as_lists(row)) == comparable(expected), payload.hex()
    return True


def run(seed, rounds):
    writer, agreed, refused = Writer(seed), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data")
        for index in range(rounds):
            payload = writer.record()
            assert agrees(payload, file), f"refused a legal record: {payload.hex()}"
            is_agreed = agrees(writer.mutate(payload), file)
            agreed, refused = agreed + 1 + is_agreed, refused + (not is_agreed)
            if index % 10 == 0:
                mutate_file(writer, file)
            if index % 100 == 0:
                mutate_table(writer, Path(folder, "table"), file)
    return agreed, refused


def run_capped(seconds, max_bytes=3 << 30, rounds=500, max_seconds_a_seed=30):
    """Try seed after seed. Past either cap the process fails."""
    warnings.simplefilter("ignore")
    run(0, 1)  # Compiles the kernels.
    resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
    deadline, agreed, refused = time.monotonic() + seconds, 0, 0
    for seed in itertools.count(1):
        faulthandler.dump_traceback_later(max_seconds_a_seed, exit=True)
        counts = run(seed, rounds)
        agreed, refused = agreed + counts[0], refused + counts[1]
        if time.monotonic() > deadline:
            faulthandler.cancel_dump_traceback_later()
            return agreed, refused, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def mutate_table(writer, folder, file):
    """Read changed records under the types they were written with: valid arrays, or a refusal."""
    table = Generator(writer.random.random()).table()
    record_type = writer.random.choice(["Example", "SequenceExample"])
    write_tfrecord(table, folder, record_type, "overwrite", doubles="round")
    schema = read_tfrecord(folder).schema
    payloads = read_tfrecord(folder, record_type="ByteArray")[0].to_pylist()
    for _ in range(30):
        changed, at = [*payloads], writer.random.randrange(len(payloads))
        changed[at] = writer.nudge(changed[at])
        on_error = writer.random.choice(["stop", "skip"])
        with contextlib.suppress(TFRecordError), warnings.catch_warnings(action="ignore"):
            read_tfrecord(write_records(file, changed), schema, on_error=on_error).validate(
                full=True
            )


def mutate_file(writer, file):
    """Whatever survives damage to the framing must be records that were there."""
    payloads = [writer.record() for _ in range(4)]
    write_records(file, payloads, writer.random.choice(["", "", "GZIP", "ZLIB"]))
    file.write_bytes(writer.mutate(file.read_bytes()))
    with contextlib.suppress(RecordError):
        found = read_tfrecord(file, record_type="ByteArray", on_error="skip")
        assert set(found[0].to_pylist()) <= set(payloads)
