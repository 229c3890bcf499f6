"""Records to cells: for each slot and row, where the values lie and how many there are.

Values are left where they are if they form one packed run, as every common writer makes
them. All else that protobuf allows (unpacked numbers, several runs, unknown fields, a
message given in parts) is copied into that form in `scratch`, at the position it has in
`data`, so gathering knows one form only. A feature list becomes its values end to end,
and its steps' lengths in the second half of `scratch`.
"""

import numpy as np

from sparktfrecord.codec.kernels.fields import MALFORMED, count_varints, next_field
from sparktfrecord.codec.kernels.jit import helper, inlined, kernel
from sparktfrecord.codec.kernels.keys import (
    CONTEXT,
    FEATURE_LISTS,
    NOT_FOUND,
    Table,
    find_key,
    is_key,
)
from sparktfrecord.codec.kernels.machine import copy_bytes, load_8, store_8
from sparktfrecord.codec.kernels.wire import (
    FIELD_1,
    FIELD_2,
    FOOTER_BYTES,
    HEADER_BYTES,
    KIND_BYTES,
    KIND_FLOAT,
    KIND_INT64,
    KIND_NONE,
    WIRE_FIXED_32,
    WIRE_LENGTH_DELIMITED,
    WIRE_VARINT,
    put_varint,
)

CELL = np.dtype([("start", "u4"), ("size", "u4"), ("count", "u4"), ("form", "u4")])

# The bits of a cell's form. A null has none.
KIND_BITS = 3
IN_SCRATCH = 4
FROM_STEPS = 8

# Why parsing stopped, besides MALFORMED.
DONE = 0
NEW_KEYS = 1
NOT_AN_EXAMPLE = 2
MIXED_STEP_KINDS = 3
STEPS_ARE_NOT_SCALARS = 4

# A Feature's kind (or MALFORMED), the bounds of its packed values, and their count.
Run = tuple[int, int, int, int]


@inlined
def _kind_of(tag: int) -> int:
    is_kind = tag & 7 == WIRE_LENGTH_DELIMITED and KIND_BYTES <= tag >> 3 <= KIND_INT64
    return tag >> 3 if is_kind else KIND_NONE


@inlined
def _count_numbers(kind: int, data: np.ndarray, start: int, end: int) -> int:
    if kind == KIND_INT64:
        return count_varints(data, start, end)
    return MALFORMED if (end - start) & 3 else (end - start) >> 2


@inlined
def _plain_feature(data: np.ndarray, start: int, end: int) -> Run:
    """Read a Feature that holds one list and one packed run; anything else is MALFORMED."""
    tag, start, stop = next_field(data, start, end)
    kind = _kind_of(tag)
    if kind == KIND_NONE or stop != end:
        return MALFORMED, 0, 0, 0
    count, position = 0, start
    if kind == KIND_BYTES:
        while position < end:
            is_plain = load_8(data, position) == FIELD_1
            tag, _, position = next_field(data, position, end)
            if tag != FIELD_1 or not is_plain:
                return MALFORMED, 0, 0, 0
            count += 1
    elif start < end:
        tag, start, stop = next_field(data, start, end)
        count = _count_numbers(kind, data, start, stop)
        if tag != FIELD_1 or stop != end or count == MALFORMED:
            return MALFORMED, 0, 0, 0
    return kind, start, end, count


@helper
def _merge_feature(data: np.ndarray, position: int, end: int, scratch: np.ndarray, run: Run) -> Run:
    """Add any Feature to a run in `scratch`, by protobuf's rules for merging."""
    kind, origin, cursor, count = run
    while position < end:
        tag, item, position = next_field(data, position, end)
        if tag == MALFORMED:
            return MALFORMED, 0, 0, 0
        if _kind_of(tag) == KIND_NONE:
            continue
        if _kind_of(tag) != kind:
            kind, cursor, count = _kind_of(tag), origin, 0
        unpacked_tag = 1 << 3 | (WIRE_FIXED_32 if kind == KIND_FLOAT else WIRE_VARINT)
        while item < position:
            tag, start, item = next_field(data, item, position)
            if tag == MALFORMED:
                return MALFORMED, 0, 0, 0
            if kind == KIND_BYTES and tag == FIELD_1:
                count += 1
                store_8(scratch, cursor, FIELD_1)
                cursor, size = cursor + 1, item - start
                # Not put_varint, which would write past this entry's share of `scratch`.
                while size >= 0x80:
                    store_8(scratch, cursor, size | 0x80)
                    cursor, size = cursor + 1, size >> 7
                store_8(scratch, cursor, size)
                cursor += 1
            elif kind != KIND_BYTES and (tag == FIELD_1 or tag == unpacked_tag):  # noqa: SIM109
                added = _count_numbers(kind, data, start, item)
                if added == MALFORMED:
                    return MALFORMED, 0, 0, 0
                count += added
            else:
                continue
            copy_bytes(scratch, cursor, data, start, item - start)
            cursor += item - start
    return kind, origin, cursor, count


@inlined
def _set_cell(cells: np.ndarray, slot: int, row: int, run: Run, flags: int) -> None:
    kind, start, end, count = run
    cell = cells[np.uint64(slot), np.uint64(row)]
    cell.start, cell.size, cell.count, cell.form = start, end - start, count, kind | flags


@helper
def _any_feature(data: np.ndarray, position: int, end: int, scratch: np.ndarray) -> Run:
    run = (KIND_NONE + 0, position, position, 0)
    while position < end and run[0] != MALFORMED:
        tag, start, position = next_field(data, position, end)
        if tag == FIELD_2:
            run = _merge_feature(data, start, position, scratch, run)
    return run


@helper
def _feature_list(
    data: np.ndarray,
    position: int,
    end: int,
    scratch: np.ndarray,
    cells: np.ndarray,
    row: int,
    slot: int,
    lengths_slot: int,
) -> int:
    kind, count, steps, are_scalars = KIND_NONE, 0, 0, True
    origin = cursor = position
    lengths_origin = lengths_cursor = len(data) + position
    while position < end:
        tag, step, position = next_field(data, position, end)
        while tag == FIELD_2 and step < position:
            step_tag, start, step = next_field(data, step, position)
            if step_tag == MALFORMED:
                return MALFORMED
            if step_tag != FIELD_1:
                continue
            empty = (KIND_NONE + 0, cursor, cursor, 0)
            step_kind, _, cursor, added = _merge_feature(data, start, step, scratch, empty)
            if step_kind == MALFORMED:
                return MALFORMED
            if kind != KIND_NONE and step_kind != KIND_NONE and step_kind != kind:
                return MIXED_STEP_KINDS
            kind, count, steps = max(kind, step_kind), count + added, steps + 1
            are_scalars &= added == 1
            lengths_cursor = put_varint(scratch, lengths_cursor, added)
    if lengths_slot != NOT_FOUND:
        lengths = (KIND_INT64 + 0, lengths_origin, lengths_cursor, steps)
        _set_cell(cells, lengths_slot, row, lengths, IN_SCRATCH | FROM_STEPS)
    elif cells[slot, row].form and not cells[slot, row].form & FROM_STEPS:
        return DONE  # A flat column means the context's feature, where there is one.
    elif not are_scalars:
        return STEPS_ARE_NOT_SCALARS
    _set_cell(cells, slot, row, (kind, origin, cursor, count), IN_SCRATCH | FROM_STEPS)
    return DONE


@helper
def _entry_key(data: np.ndarray, position: int, end: int) -> tuple[int, int]:
    key_start = key_end = position
    while position < end:
        tag, start, position = next_field(data, position, end)
        if tag == FIELD_1:
            key_start, key_end = start, position
        elif tag != FIELD_2:
            # Protobuf's own libraries disagree on whether such an entry counts.
            return MALFORMED, MALFORMED
    return key_start, key_end


@helper
def _parse_map(
    data: np.ndarray,
    position: int,
    end: int,
    section: int,
    table: Table,
    scratch: np.ndarray,
    cells: np.ndarray,
    row: int,
    new_keys: np.ndarray,
    new_count: int,
) -> tuple[int, int, int]:
    """Return a status, the new count of `new_keys`, and the entries read (-1: other fields only)."""
    keys = table[0]
    entries, has_other_fields = 0, False
    previous = len(keys) - 1  # The table ends with a key that stands for "no key yet".
    while position < end:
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

        index = keys[np.uint64(previous)].successor
        if not is_key(table, index, section, data, key_start, key_end - key_start):
            index = find_key(table, section, data, key_start, key_end - key_start)
            if index == NOT_FOUND:
                if new_count < len(new_keys):
                    new_keys[new_count, 0] = section
                    new_keys[new_count, 1] = key_start
                    new_keys[new_count, 2] = key_end
                    new_count += 1
                continue
            keys[previous].successor = index
        previous = index
        key = keys[np.uint64(index)]

        if section == FEATURE_LISTS:
            slot, lengths_slot = key.slot, key.lengths_slot
            status = _feature_list(data, entry, position, scratch, cells, row, slot, lengths_slot)
            if status != DONE:
                return status, new_count, entries
            continue
        if is_plain:
            run = _plain_feature(data, value_start, value_end)
            if run[0] != MALFORMED:
                _set_cell(cells, key.slot, row, run, 0)
                continue
        run = _any_feature(data, entry, position, scratch)
        if run[0] == MALFORMED:
            return MALFORMED, new_count, entries
        _set_cell(cells, key.slot, row, run, IN_SCRATCH if run[0] != KIND_NONE else 0)
    return DONE, new_count, -1 if has_other_fields and entries == 0 else entries


@kernel
def parse_records(
    data: np.ndarray,
    offsets: np.ndarray,
    first_row: int,
    sections: int,
    table: Table,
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
