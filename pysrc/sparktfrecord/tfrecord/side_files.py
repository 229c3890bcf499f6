"""Telling data files from what lies beside them: notes, label maps, indexes and other formats."""

import contextlib
from collections.abc import Collection, Sequence

import numpy as np

from sparktfrecord.codec.kernels.frames import find_header
from sparktfrecord.codec.kernels.wire import HEADER_BYTES
from sparktfrecord.errors import PathError, RecordError
from sparktfrecord.files import formats
from sparktfrecord.files.formats import CSV, JSON, PARQUET, TEXT_FORMATS, TFRECORD, format_by_name
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord.compression import BrokenStream, decompressing, detect
from sparktfrecord.threads import for_each


def identify(location: Location) -> str | None:
    """Name a file's format from its first bytes. None is for an empty, damaged or unknown one."""
    with location.explained("read"), location.open() as file:
        head = file.read(formats.HEAD_BYTES)
        if not head or (found := formats.format_by_magic(head)):
            return found if head else None
        # Text can start as zlib does, and then fails to unpack.
        with contextlib.suppress(BrokenStream):
            compression, unpacked = detect(file), bytearray(formats.HEAD_BYTES)
            file.seek(0)
            head = bytes(
                unpacked[: decompressing(file, compression).readinto(memoryview(unpacked))]
            )
    return TFRECORD if _has_header(head) else formats.text_format(head)


def _has_header(head: bytes) -> bool:
    """Look for a header anywhere, so that a shard with a damaged start is still a shard."""
    return len(head) >= HEADER_BYTES and (
        find_header(np.frombuffer(bytearray(head), np.uint8), 0, len(head)) >= 0
    )


def require_format(location: Location, wanted: str) -> None:
    if (found := identify(location)) not in (wanted, None) and {found, wanted} != {CSV, JSON}:
        reason, remedy = formats.mistaken(str(found), wanted)
        raise RecordError(f"Cannot read {location}: {reason}. {remedy}")


def format_among(files: Sequence[Location]) -> str:
    """Return the format of the data among some files: records or Parquet before any text."""
    by_name: dict[str | None, list[Location]] = {}
    for file in files:
        by_name.setdefault(format_by_name(file.name), []).append(file)
    found: list[str | None] = []
    for named in (None, PARQUET, CSV, JSON, "text", formats.ARRAY_RECORD, formats.OTHER):
        own = next(filter(None, map(identify, by_name.get(named, [])[:8])), None)
        if own in (TFRECORD, PARQUET):
            return own
        if named is None and own is None and None in by_name:
            return TFRECORD
        if named in by_name and named in (PARQUET, *TEXT_FORMATS):
            found.append(named)
        elif own in TEXT_FORMATS and named != formats.OTHER:
            found.append(own)
    if by_name.keys() >= {CSV, JSON}:
        raise PathError(
            f"{by_name[CSV][0]} is CSV and {by_name[JSON][0]} is JSON. Choose one with a glob."
        )
    return str(found[0]) if found else TFRECORD


def side_files(files: Collection[Location], wanted: str) -> set[Location]:
    """Return those whose names and bytes both say that they are something else.

    A damaged shard has a name of no known format, and so stays to be reported.
    """
    usual = (None, wanted, "text") if wanted in TEXT_FORMATS else (None, wanted)
    suspects = [file for file in files if format_by_name(file.name) not in usual]
    if wanted in TEXT_FORMATS:
        return set(suspects)
    found = for_each(identify, suspects, all(file.is_local for file in suspects))
    return {file for file, own in zip(suspects, found, strict=True) if own != wanted}
