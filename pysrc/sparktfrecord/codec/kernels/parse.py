"""Records to cells, one for each slot and row."""

import numpy as np

from sparktfrecord.codec.kernels.cells import (
    DONE,
    IN_SCRATCH,
    KIND_BITS,
    NEW_KEYS,
    NOT_AN_EXAMPLE,
    any_feature,
    count_numbers,
    feature_list,
    plain_feature,
    set_cell,
)
from sparktfrecord.codec.kernels.fields import MALFORMED, next_field
from sparktfrecord.codec.kernels.jit import helper, inlined, kernel
from sparktfrecord.codec.kernels.keys import (
    CONTEXT,
    FEATURE_LISTS,
    NOT_FOUND,
    KeyTable,
    key_after,
)
from sparktfrecord.codec.kernels.machine import load_8, load_32, load_64
from sparktfrecord.codec.kernels.wire import (
    FIELD_1,
    FIELD_2,
    FOOTER_BYTES,
    HEADER_BYTES,
    KIND_BYTES,
    KIND_NONE,
    WIRE_LENGTH_DELIMITED,
)


@helper
def _entry_key(data: np.ndarray, position: int, end: int) -> tuple[int, int]:
    key_start = key_end = position
    while position < end:
        tag, start, position = next_field(data, position, end)
        if tag == FIELD_1:
            # Protobuf refuses a replaced key that is not UTF-8. No writer makes one at all.
            for at in range(key_start, key_end):
                if load_8(data, at) >= 0x80:
                    return MALFORMED, MALFORMED
            key_start, key_end = start, position
        elif tag != FIELD_2:
            # Protobuf's own libraries disagree on whether such an entry counts.
            return MALFORMED, MALFORMED
    return key_start, key_end


@inlined
def _short_entries(
    data: np.ndarray,
    position: int,
    end: int,
    table: KeyTable,
    previous: int,
    cells: np.ndarray,
    row: int,
    skips_unknown: bool,
) -> tuple[int, int]:
    """Parse entries while they are of the commonest form: under 128 bytes, in one packed run.

    Every length in such an entry follows from the first two, so two words check them all.
    Return the position of the first other entry, and the last key found.
    """
    keys = table[0]
    while position < end:
        head = load_32(data, position)
        entry_size, key_size = head >> 8 & 0xFF, head >> 24
        key_start, stop = position + 4, position + 2 + entry_size
        start = key_start + key_size + 6
        size = stop - start
        if head & 0x80FF80FF != FIELD_1 | FIELD_1 << 16 or size < 0 or stop > end:
            break
        value_head = load_64(data, start - 6) & 0xFFFFFFFFFFFF
        kind = value_head >> 19 & KIND_BITS
        expected = FIELD_2 | (size + 4) << 8 | (kind << 3 | WIRE_LENGTH_DELIMITED) << 16
        if value_head != expected | (size + 2) << 24 | FIELD_1 << 32 | size << 40 or not kind:
            break
        index = key_after(table, previous, CONTEXT, data, key_start, key_size)
        if index != NOT_FOUND:
            run = (kind, start - 2, stop, 1)
            if kind != KIND_BYTES:
                run = (kind, start, stop, count_numbers(kind, data, start, stop))
            if run[3] == MALFORMED:
                break
            set_cell(cells, keys[np.uint64(index)].slot, row, run, 0)
            previous = index
        elif not skips_unknown:
            break
        position = stop
    return position, previous


@helper
def _parse_map(
    data: np.ndarray,
    position: int,
    end: int,
    section: int,
    table: KeyTable,
    scratch: np.ndarray,
    cells: np.ndarray,
    row: int,
    new_keys: np.ndarray,
    new_count: int,
) -> tuple[int, int, int]:
    """Return a status, the count of `new_keys`, and of entries (-1 for other fields only)."""
    keys = table[0]
    entries, has_other_fields = 0, False
    previous = len(keys) - 1  # The table ends with a key that stands for "no key yet".
    while position < end:
        if section == CONTEXT:
            before, skips_unknown = position, len(new_keys) == 0
            position, previous = _short_entries(
                data, position, end, table, previous, cells, row, skips_unknown
            )
            entries += position > before
            if position == end:
                break
        tag, entry, position = next_field(data, position, end)
        if tag != FIELD_1:
            if tag == MALFORMED:
                return MALFORMED, new_count, entries
            has_other_fields = True
            continue
        entries += 1
        key_tag, key_start, key_end = next_field(data, entry, position)
        value_tag, value_start, value_end = next_field(data, key_end, position)
        is_plain = key_tag == FIELD_1 and value_tag == FIELD_2 and value_end == position
        if not is_plain:
            key_start, key_end = _entry_key(data, entry, position)
            if key_start == MALFORMED:
                return MALFORMED, new_count, entries

        index = key_after(table, previous, section, data, key_start, key_end - key_start)
        if index == NOT_FOUND:
            if new_count < len(new_keys):
                new_keys[new_count, 0] = section
                new_keys[new_count, 1] = key_start
                new_keys[new_count, 2] = key_end
                new_count += 1
            continue
        previous = index
        key = keys[np.uint64(index)]

        if section == FEATURE_LISTS:
            slot, lengths_slot = key.slot, key.lengths_slot
            status = feature_list(data, entry, position, scratch, cells, row, slot, lengths_slot)
            if status != DONE:
                return status, new_count, entries
            continue
        if is_plain:
            run = plain_feature(data, value_start, value_end)
            if run[0] != MALFORMED:
                set_cell(cells, key.slot, row, run, 0)
                continue
        run = any_feature(data, entry, position, scratch)
        if run[0] == MALFORMED:
            return MALFORMED, new_count, entries
        set_cell(cells, key.slot, row, run, IN_SCRATCH if run[0] != KIND_NONE else 0)
    return DONE, new_count, -1 if has_other_fields and entries == 0 else entries


@kernel
def parse_records(
    data: np.ndarray,
    offsets: np.ndarray,
    first_row: int,
    sections: int,
    table: KeyTable,
    scratch: np.ndarray,
    cells: np.ndarray,
    new_keys: np.ndarray,
) -> tuple[int, int, int]:
    """Fill `cells`, which are zero, from `first_row` on. Return a status, its row and a count.

    Keys that the table lacks are skipped, and listed in `new_keys` as far as it has room.
    With one section, feature lists are unknown fields, as they are to an Example.
    """
    new_count = 0
    for row in range(first_row, len(offsets) - 1):
        end = offsets[row + 1] - FOOTER_BYTES
        has_entries = has_other_fields = False
        for section in range(CONTEXT, sections):
            position = offsets[row] + HEADER_BYTES
            while position < end:
                tag, start, position = next_field(data, position, end)
                if tag == MALFORMED:
                    return MALFORMED, row, new_count
                if tag == (FIELD_2 if section == FEATURE_LISTS else FIELD_1):
                    status, new_count, entries = _parse_map(
                        data, start, position, section, table, scratch, cells, row,
                        new_keys, new_count,
                    )  # fmt: skip
                    if status != DONE:
                        return status, row, new_count
                    has_entries |= entries > 0
                    has_other_fields |= entries < 0
                elif tag != FIELD_1 and tag != FIELD_2:
                    has_other_fields = True
        # To protobuf, most other messages would pass as an Example with no features.
        if has_other_fields and not has_entries:
            return NOT_AN_EXAMPLE, row, new_count
        if new_count and new_count == len(new_keys):
            return NEW_KEYS, row, new_count
    return NEW_KEYS if new_count else DONE, len(offsets) - 1, new_count
