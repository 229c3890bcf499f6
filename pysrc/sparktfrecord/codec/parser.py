"""Runs the parsing kernels: records in, each wanted key's raw values out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import allocate
from sparktfrecord.codec.ipc import batch_in, header_bytes
from sparktfrecord.codec.kernels import cells as cell
from sparktfrecord.codec.kernels import gather, keys, parse
from sparktfrecord.codec.kernels.fields import MALFORMED
from sparktfrecord.codec.kernels.wire import SLACK_BYTES
from sparktfrecord.codec.records import BadRecord, Records
from sparktfrecord.errors import RecordError, SchemaError
from sparktfrecord.schema.layout import Kind, check_feature_count

NOT_AN_EXAMPLE = (
    "it is not a tf.train.Example or SequenceExample. "
    'To read records of another type as they are, use record_type = "ByteArray" in '
    "read_tfrecord()."
)
_PROBLEMS = {
    MALFORMED: (NOT_AN_EXAMPLE, RecordError),
    cell.NOT_AN_EXAMPLE: (NOT_AN_EXAMPLE, RecordError),
    cell.MIXED_STEP_KINDS: ("the steps of one feature list hold different kinds.", RecordError),
    cell.STEPS_ARE_NOT_SCALARS: (
        "a feature list has steps that are not single values. "
        "In `schema`, make it an array of arrays.",
        SchemaError,
    ),
}
_WIRE_TYPES = {Kind.BYTES: pa.binary(), Kind.FLOAT: pa.float32(), Kind.INT64: pa.int64()}
# Bounds memory where there are many features and each record has few of them.
_MAX_CELLS = 1 << 21
_NEW_KEYS_AT_ONCE = 1 << 14


@dataclass
class Cells:
    """Parsed records: for each slot, a tally and a cell for each row."""

    cells: np.ndarray
    data: np.ndarray
    scratch: np.ndarray
    # Each row's index in the run.
    indices: Sequence[int]

    def __post_init__(self) -> None:
        self.rows = self.cells.shape[1]
        self._tallies = np.empty((len(self.cells), gather.TALLY_COLUMNS), np.int64)
        gather.tally(self.cells, self._tallies)

    @cached_property
    def tallies(self) -> list[list[int]]:
        return list(self._tallies.tolist())

    def counts(self, slot: int) -> np.ndarray:
        return self.cells[slot]["count"]

    def first_record_with(self, slot: int, kind: Kind) -> int:
        return self.indices[int(np.argmax(self.cells[slot]["form"] & cell.KIND_BITS == kind))]

    def present(self, slot: int) -> np.ndarray | None:
        """Return which rows have the feature, or None if all do."""
        is_complete = self.tallies[slot][gather.PRESENT] == self.rows
        return None if is_complete else self.cells[slot]["form"] != 0

    def gather(self, requests: np.ndarray, batched: int = 0) -> None:
        """Copy out the slots' values, of which `batched` will be taken as one batch."""
        self.places = places = np.zeros((len(requests), gather.PLACE_COLUMNS), np.int64)
        size = gather.place_values(self._tallies, self.rows, requests, places)
        self._message = pa.allocate_buffer(header_bytes(batched) + size)
        self._buffer = self._message.slice(header_bytes(batched))
        out = np.frombuffer(self._buffer, np.uint8)
        gather.gather_values(self.cells, self.data, self.scratch, requests, places, out)

    def values(self, slot: int, kind: Kind) -> pa.Array:
        """Return a gathered slot's values end to end, or for scalars one for each row."""
        count, nulls, _, *spans = self.places[slot].tolist()
        assert count >= 0, "the slot's cells are not as requested"
        buffers = [self._buffer.slice(*spans[:2]) if nulls else None]
        if kind == Kind.BYTES:
            buffers.append(self._buffer.slice(*spans[2:4]))
        buffers.append(self._buffer.slice(*spans[4:]))
        return pa.Array.from_buffers(_WIRE_TYPES[kind], count, buffers, nulls)

    def batch(self, slots: np.ndarray, schema: pa.Schema) -> pa.RecordBatch:
        """Return gathered scalars as columns, of any types that are laid out as theirs are."""
        places = self.places[slots]
        assert (places[:, gather.COUNT] == self.rows).all(), "the cells are not as requested"
        spans = places[:, gather.VALIDITY_START :].reshape(-1, 3, 2)
        is_used = np.ones(spans.shape[:2], bool)
        is_used[:, 1] = places[:, gather.OFFSETS_SIZE]
        return batch_in(self._message, schema, self.rows, places[:, gather.NULLS], spans[is_used])


class Parser:
    """Parses the keys it is given, or with `discover`, every key it meets. Not thread-safe."""

    def __init__(self, read_feature_lists: bool, discover: bool = False) -> None:
        self.slots = 0
        # For each section and key: its slot, and the slot of its steps' lengths.
        self.routes: dict[tuple[int, str], tuple[int, int]] = {}
        self._sections = 2 if read_feature_lists else 1
        self._new_keys = np.empty((_NEW_KEYS_AT_ONCE if discover else 0, 3), np.int64)
        self._table: keys.KeyTable | None = None
        self._scratch = np.empty(0, np.uint8)

    def new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def route(self, section: int, key: str, slot: int, lengths_slot: int = keys.NOT_FOUND) -> None:
        self.routes[section, key] = slot, lengths_slot
        self._table = None

    def parse(self, records: Records, skipped: list[int] | None = None) -> Iterator[Cells]:
        """Parse a run, in parts. Given `skipped`, list unsound records there and go on."""
        if len(self._scratch) < 2 * len(records.data):
            self._scratch = np.empty(2 * len(records.data), np.uint8)
        first = 0
        while first < len(records):
            last = min(len(records), first + max(1, _MAX_CELLS // max(1, self.slots)))
            if (cells := self._parse_part(records, first, last, skipped)) is not None:
                yield cells
                first = last

    def _parse_part(
        self, records: Records, first: int, last: int, skipped: list[int] | None
    ) -> Cells | None:
        """Return None if new keys were found, which calls for another try."""
        table = self._table = self._table or self._build_table()
        shape = (self.slots, last - first)
        words = allocate(2 * shape[0] * shape[1], np.int64)[: 2 * shape[0] * shape[1]]
        words.fill(0)
        cells = words.view(cell.CELL).reshape(shape)
        data, offsets = records.data, records.offsets[first : last + 1]
        row, unsound = 0, []
        while row < shape[1]:
            status, row, found = parse.parse_records(
                data, offsets, row, self._sections, table, self._scratch, cells, self._new_keys
            )
            # An unsound record can hold bytes that only look like a key.
            new_keys = self._new_keys[:found]
            if status not in (cell.DONE, cell.NEW_KEYS):
                new_keys = new_keys[new_keys[:, 1] < offsets[row]]
            if len(new_keys):
                garbled = self._add_keys(data, new_keys)
                if garbled is None:
                    return None
                status, row = MALFORMED, int(offsets.searchsorted(garbled, "right")) - 1
                cells[:, row:] = 0
            if status != cell.DONE:
                reason, error_type = _PROBLEMS[status]
                if skipped is None or error_type is not RecordError:
                    raise BadRecord(first + row, reason, error_type)
                unsound.append(row)
                row += 1
        indices: Sequence[int] = range(first, last)
        if unsound and skipped is not None:
            indices = np.delete(indices, unsound).tolist()
            skipped += [first + row for row in unsound]
            cells = np.ascontiguousarray(np.delete(cells, unsound, axis=1))
        return Cells(cells, data, self._scratch, indices)

    def _add_keys(self, data: np.ndarray, new_keys: np.ndarray) -> int | None:
        """Add keys up to the first that is not UTF-8. Return its position if it came first."""
        known = len(self.routes)
        for section, start, end in new_keys.tolist():
            try:
                key = data[start:end].tobytes().decode()
            except UnicodeDecodeError:
                return start if len(self.routes) == known else None
            if (section, key) not in self.routes:
                slot = self.new_slot()
                has_steps = section == keys.FEATURE_LISTS
                self.route(section, key, slot, self.new_slot() if has_steps else keys.NOT_FOUND)
                check_feature_count(len(self.routes))
        return None

    def _build_table(self) -> keys.KeyTable:
        text = bytearray()
        entries = []
        for (section, key), slots in self.routes.items():
            encoded = key.encode()
            entries.append((section, len(text), len(encoded), *slots, 0))
            text += encoded
        no_key_yet = (keys.NOT_FOUND, 0, 0, 0, 0, 0)
        table = np.array([*entries, no_key_yet], keys.KEY)
        key_bytes = np.frombuffer(text + bytes(SLACK_BYTES), np.uint8)
        buckets = np.full(max(1024, 4 << len(table).bit_length()), keys.NOT_FOUND, np.int64)
        keys.fill_buckets(table[:-1], key_bytes, buckets)
        return table, key_bytes, buckets
