"""Glob patterns: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any depth of folders."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pyarrow import fs

from sparktfrecord.storage.locations import Location
from sparktfrecord.storage.snapshot import Snapshot, is_hidden

Match = tuple[Location, fs.FileInfo]

_GLOB = re.compile(r"[*?\[{]")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


def is_glob(path: Location) -> bool:
    return bool(_GLOB.search(path.path))


def expand(path: Location, snapshot: Snapshot) -> Iterator[Match]:
    """Yield what a path names. A path that exists is never taken for a pattern."""
    info = path.info()
    if info.type != fs.FileType.NotFound:
        yield path, info
    elif is_glob(path) and path.parent.path:
        patterns = _alternatives(path.name)
        for folder, folder_info in expand(path.parent, snapshot):
            if folder_info.type != fs.FileType.Directory:
                continue
            if path.name == "**":
                yield from _folders_from(folder, folder_info, snapshot)
                continue
            for name, entry in snapshot.entries(folder).items():
                if name in patterns or (
                    not is_hidden(name) and any(fnmatchcase(name, one) for one in patterns)
                ):
                    yield folder / name, entry


def _folders_from(folder: Location, info: fs.FileInfo, snapshot: Snapshot) -> Iterator[Match]:
    yield folder, info
    for name, entry in snapshot.entries(folder).items():
        if entry.type == fs.FileType.Directory and not is_hidden(name):
            yield from _folders_from(folder / name, entry, snapshot)


def _alternatives(pattern: str) -> list[str]:
    """Turn "a{b,c}" into "ab" and "ac"."""
    group = _ALTERNATIVES.search(pattern)
    if not group:
        return [pattern]
    head, tail = pattern[: group.start()], pattern[group.end() :]
    return [one for part in group[1].split(",") for one in _alternatives(head + part + tail)]
