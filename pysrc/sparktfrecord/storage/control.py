"""The hidden files by which a write is staged and committed. docs/files.md gives the protocol."""

import json
import re
import secrets
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from sparktfrecord.errors import PathError
from sparktfrecord.storage.locations import Location

STAGING, DRAFT, JOURNAL, MANIFEST = "staging", "draft", "journal", "json"

_TIME_DIGITS = 14
_NAME = re.compile(
    rf"\.tfrecord-(?P<write>[0-9a-f]{{20}}(?:-[0-9a-f]{{8}})?)"
    rf"\.(?P<role>{STAGING}|{DRAFT}|{JOURNAL}|{MANIFEST})"
)
_SHARD_NAME = re.compile(r"part-[0-9a-f]{20}-[0-9]+\.tfrecord(\.gz|\.deflate)?")


def new_write_id(single_file: str | None = None) -> str:
    """Return an ID that sorts by time. A single file's ID also says which file it is for."""
    write = f"{time.time_ns() // 1000:0{_TIME_DIGITS}x}{secrets.token_hex(3)}"
    return write if single_file is None else f"{write}-{file_tag(single_file)}"


def is_own_shard(name: str) -> bool:
    return bool(_SHARD_NAME.fullmatch(name))


def file_tag(name: str) -> str:
    return f"{zlib.crc32(name.encode()):08x}"


def tag_of(write: str) -> str:
    return write.partition("-")[2]


def age_seconds(write: str) -> float:
    return time.time() - int(write[:_TIME_DIGITS], 16) / 1e6


def control_file(folder: Location, write: str, role: str) -> Location:
    return folder / f".tfrecord-{write}.{role}"


def roles_by_write(names: Iterable[str]) -> dict[str, set[str]]:
    """Group a folder's control files by write, oldest first."""
    roles: dict[str, set[str]] = {}
    for match in filter(None, map(_NAME.fullmatch, sorted(names))):
        roles.setdefault(match["write"], set()).add(match["role"])
    return roles


@dataclass(frozen=True)
class Journal:
    """What a write changes. Readers skip `adds` until its manifest exists, then `replaces`."""

    adds: list[str]
    replaces: list[str]

    def dump(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @staticmethod
    def load(location: Location) -> "Journal":
        content = location.read_bytes()
        try:
            journal = Journal(**json.loads(content))
            # These paths get deleted, so none may lead out of the folder.
            if any({"", ".."} & set(path.split("/")) for path in journal.adds + journal.replaces):
                raise ValueError("path")
        except (ValueError, TypeError, AttributeError):
            raise PathError(
                f"{location} is damaged, so old shards cannot be told from those of an unfinished "
                "write. Delete it and the shards that you do not want."
            ) from None
        return journal
