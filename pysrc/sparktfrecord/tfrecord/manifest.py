"""The JSON file that each write leaves beside its shards. docs/files.md gives the format."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sparktfrecord.codec.ranges import Range
from sparktfrecord.files.locations import Location
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.profile import Description, Extent, Profile
from sparktfrecord.schema.types import type_from_json, type_to_json

VERSION = 1
# A split point is noted about this often in an uncompressed file.
SPLIT_BYTES = 16 << 20
_END_BYTES = 4096
_SHARD_MEMBERS = ("size", "records", "compression", "splits", "fingerprint")


@dataclass(frozen=True)
class Contents:
    """What one shard holds."""

    size: int
    records: int
    compression: str
    # Record boundaries, each as a byte offset and the number of records before it.
    splits: tuple[tuple[int, int], ...] = ()
    fingerprint: int = 0
    # For a compressed shard: the size of its records, and boundaries between them. Each has the
    # file offset of the block that it lies in, its offset once unpacked, and the records before it.
    unpacked: int | None = None
    restarts: tuple[tuple[int, int, int], ...] = ()
    ranges: Mapping[str, Range] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, eq=False)
class Manifest:
    description: Description
    # By path, relative to the manifest's folder.
    shards: dict[str, Contents]
    # The names of shards that earlier manifests list and that are gone on purpose.
    # None if the manifest does not say.
    retires: frozenset[str] | None = frozenset()
    # By name, the highest number of `write_id`: its own, and those of manifests that it replaced.
    write_ids: Mapping[str, int] = field(default_factory=dict)


class UnusableManifest(Exception):
    pass


def fingerprint(location: Location, size: int) -> int:
    """Checksum both ends of a file. Unlike a modification time, this survives copying."""
    ends = Ends()
    with location.explained("read"), location.open() as file:
        if size > 2 * _END_BYTES:
            ends.add(file.read_at(_END_BYTES, 0) + file.read_at(_END_BYTES, size - _END_BYTES))
        elif size:
            ends.add(file.read_at(size, 0))
    return ends.fingerprint


class Ends:
    """Keeps the first and the last bytes of all that it is given."""

    def __init__(self) -> None:
        self._head = self._tail = b""

    def add(self, content: bytes | memoryview) -> None:
        room = _END_BYTES - len(self._head)
        self._head += content[:room]
        self._tail = (self._tail + content[room:][-_END_BYTES:])[-_END_BYTES:]

    @property
    def fingerprint(self) -> int:
        return zlib.crc32(self._head + self._tail)


def dump_manifest(manifest: Manifest) -> bytes:
    description, layout = manifest.description, manifest.description.layout
    body = {
        "version": VERSION,
        "record_type": layout.record_type,
        "records": description.records,
        "partition_by": list(layout.partition_by),
        "columns": [
            {"name": column.name, "type": type_to_json(column.type)}
            | _set_only(
                exact=column.exact,
                sparse=column.sparse,
                bits=column.as_bits,
                shape=column.shape,
                half=column.is_half,
            )
            for column in layout.columns
        ],
        "features": {
            name: {"present": profile.present}
            | _set_only(
                lengths=profile.extents, levels=profile.levels, vector_size=profile.vector_size
            )
            for name, profile in description.profiles.items()
        },
        "shards": {
            path: {name: getattr(contents, name) for name in _SHARD_MEMBERS}
            for path, contents in manifest.shards.items()
        },
        "retires": sorted(manifest.retires or ()),
    }
    in_order = [manifest.shards[path] for path in sorted(manifest.shards)]
    ranged = {name for contents in in_order for name in contents.ranges}
    body |= _set_only(
        ranges={name: [one.ranges.get(name) for one in in_order] for name in ranged},
        compressed={
            path: {"unpacked": one.unpacked, "restarts": one.restarts}
            for path, one in manifest.shards.items()
            if one.unpacked
        },
        write_ids=dict(manifest.write_ids),
    )
    return _canonical(body | {"checksum": zlib.crc32(_canonical(body))}) + b"\n"


def load_manifest(content: bytes) -> Manifest:
    try:
        body = json.loads(content)
        if body["version"] > VERSION:
            raise UnusableManifest("comes from a newer sparktfrecord. Upgrade to read it")
        if body.pop("checksum") != zlib.crc32(_canonical(body)):
            raise ValueError("checksum")
        return _from_body(body)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnusableManifest("is damaged. Restore it") from None


def _from_body(body: dict[str, Any]) -> Manifest:
    columns = tuple(
        Column(
            column["name"],
            type_from_json(column["type"]),
            column.get("exact", False),
            column.get("sparse", False),
            column.get("bits", False),
            tuple(column.get("shape", ())),
            column.get("half", False),
        )
        for column in body["columns"]
    )
    profiles = {
        name: Profile(
            feature["present"],
            [_extent(lengths) for lengths in feature.get("lengths", [])],
            feature.get("levels", []),
            _extent(feature.get("vector_size")),
        )
        for name, feature in body["features"].items()
    }
    ranges, compressed = body.get("ranges", {}).items(), body.get("compressed", {})
    shards = {
        path: Contents(
            **shard | {"splits": tuple(map(tuple, shard["splits"]))},
            unpacked=compressed.get(path, {}).get("unpacked"),
            restarts=tuple(map(tuple, compressed.get(path, {}).get("restarts", ()))),
            ranges={name: own[at] for name, own in ranges if own[at] is not None},
        )
        for at, (path, shard) in enumerate(sorted(body["shards"].items()))
    }
    layout = Layout(columns, body["record_type"], tuple(body["partition_by"]))
    retires = frozenset(body["retires"]) if "retires" in body else None
    return Manifest(
        Description(layout, profiles, body["records"]), shards, retires, body.get("write_ids", {})
    )


def _extent(pair: list[int] | None) -> Extent:
    return (pair[0], pair[1]) if pair else None


def _set_only(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value}


def _canonical(body: dict[str, Any]) -> bytes:
    return json.dumps(body, sort_keys=True, separators=(",", ":")).encode()
