"""The hidden files by which a write is staged and committed. docs/files.md gives the protocol."""

import json
import re
import secrets
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from pyarrow import fs

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location

STAGING, DRAFT, JOURNAL, MANIFEST = "staging", "draft", "journal", "json"
# The role of an empty file in a manifest's place, which keeps its write from committing.
REVOKED = "revoked"

_TIME_DIGITS = 14
_NAME = re.compile(
    rf"\.tfrecord-(?P<write>[0-9a-f]{{20}}(?:-[0-9a-f]{{8}})?)"
    rf"\.(?P<role>{STAGING}|{DRAFT}|{JOURNAL}|{MANIFEST})"
)
_SHARD_NAME = re.compile(r"part-(?P<write>[0-9a-f]{20})-[0-9]+\.tfrecord(\.gz|\.deflate)?")


def new_write_id(single_file: str | None = None, after: str | None = None) -> str:
    """Return an ID that sorts by time. A single file's ID also says which file it is for."""
    time_part = max(time.time_ns() // 1000, int(after[:_TIME_DIGITS], 16) + 1 if after else 0)
    write = f"{time_part:0{_TIME_DIGITS}x}{secrets.token_hex(3)}"
    return write if single_file is None else f"{write}-{file_tag(single_file)}"


def write_and_role(name: str) -> tuple[str, str] | None:
    match = _NAME.fullmatch(name)
    return match and (match["write"], match["role"])


def write_of_shard(name: str) -> str | None:
    """Return the ID in the name of one of our shards, and None for any other name."""
    match = _SHARD_NAME.fullmatch(name)
    return match and match["write"]


def file_tag(name: str) -> str:
    return f"{zlib.crc32(name.encode()):08x}"


def tag_of(write: str) -> str:
    return write.partition("-")[2]


def age_seconds(write: str) -> float:
    return time.time() - int(write[:_TIME_DIGITS], 16) / 1e6


def control_file(folder: Location, write: str, role: str) -> Location:
    return folder / f".tfrecord-{write}.{role}"


def roles_by_write(entries: Iterable[fs.FileInfo]) -> dict[str, set[str]]:
    """Group the control files of a sorted listing by write, oldest first."""
    roles: dict[str, set[str]] = {}
    for entry in entries:
        if match := _NAME.fullmatch(entry.base_name):
            is_revoked = match["role"] == MANIFEST and not entry.size
            roles.setdefault(match["write"], set()).add(REVOKED if is_revoked else match["role"])
    return roles


def is_in_use(entry: fs.FileInfo) -> bool:
    """Whether this is a control file of an unfinished write."""
    return any(roles != {MANIFEST} for roles in roles_by_write([entry]).values())


def has_committed(folder: Location, write: str) -> bool:
    return bool(control_file(folder, write, MANIFEST).info(is_file=True).size)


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
