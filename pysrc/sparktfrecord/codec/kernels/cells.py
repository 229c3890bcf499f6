"""One feature as a cell: where its values lie, and how many there are.

Values are left where they are if they form one packed run, as every common writer makes
them. All else that protobuf allows (unpacked numbers, several runs, unknown fields, a
message given in parts) is copied into that form in `scratch`, at the position it has in
`data`, so gathering knows one form only. A feature list becomes its values end to end,
and its steps' lengths in the second half of `scratch`.
"""

import numpy as np

from sparktfrecord.codec.kernels.fields import MALFORMED, count_varints, next_field
from sparktfrecord.codec.kernels.jit import helper, inlined
from sparktfrecord.codec.kernels.keys import (
    NOT_FOUND,
)
from sparktfrecord.codec.kernels.machine import copy_bytes, load_8, store_8
from sparktfrecord.codec.kernels.wire import (
    FIELD_1,
    FIELD_2,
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
def count_numbers(kind: int, data: np.ndarray, start: int, end: int) -> int:
    if kind == KIND_INT64:
        return count_varints(data, start, end)
    return MALFORMED if (end - start) & 3 else (end - start) >> 2


@inlined
def plain_feature(data: np.ndarray, start: int, end: int) -> Run:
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
        count = count_numbers(kind, data, start, stop)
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
                added = count_numbers(kind, data, start, item)
                if added == MALFORMED:
                    return MALFORMED, 0, 0, 0
                count += added
            else:
                continue
            copy_bytes(scratch, cursor, data, start, item - start)
            cursor += item - start
    return kind, origin, cursor, count


@inlined
def set_cell(cells: np.ndarray, slot: int, row: int, run: Run, flags: int) -> None:
    kind, start, end, count = run
    cell = cells[np.uint64(slot), np.uint64(row)]
    cell.start, cell.size, cell.count, cell.form = start, end - start, count, kind | flags


@helper
def any_feature(data: np.ndarray, position: int, end: int, scratch: np.ndarray) -> Run:
    run = (KIND_NONE + 0, position, position, 0)
    while position < end and run[0] != MALFORMED:
        tag, start, position = next_field(data, position, end)
        if tag == FIELD_2:
            run = _merge_feature(data, start, position, scratch, run)
    return run


@helper
def feature_list(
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
        set_cell(cells, lengths_slot, row, lengths, IN_SCRATCH | FROM_STEPS)
    elif cells[slot, row].form and not cells[slot, row].form & FROM_STEPS:
        return DONE  # A flat column means the context's feature, where there is one.
    elif not are_scalars:
        return STEPS_ARE_NOT_SCALARS
    set_cell(cells, slot, row, (kind, origin, cursor, count), IN_SCRATCH | FROM_STEPS)
    return DONE
