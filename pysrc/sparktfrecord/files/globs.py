"""Glob patterns: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any depth of folders."""

import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase

from pyarrow import fs

from sparktfrecord.errors import LimitError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import is_hidden
from sparktfrecord.limits import MAX_GLOB_ALTERNATIVES

Match = tuple[Location, fs.FileInfo]
# Lists a folder's entries by name.
Entries = Callable[[Location], Mapping[str, fs.FileInfo]]

_GLOB = re.compile(r"[*?\[{]")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


def is_glob(path: Location) -> bool:
    return bool(_GLOB.search(path.path))


def alternatives(path: Location) -> list[Location]:
    """Turn "a{b,c}" into "ab" and "ac", but leave the braces in names that exist."""
    literal = path
    while "{" in literal.path and not literal.exists():
        literal = literal.parent
    if literal == path:
        return [path]
    return [literal / pattern for pattern in spelled_out(path.relative_to(literal))]


def spelled_out(pattern: str) -> list[str]:
    done, waiting = [], [pattern]
    while waiting:
        one = waiting.pop()
        if group := _ALTERNATIVES.search(one):
            head, tail = one[: group.start()], one[group.end() :]
            waiting += [head + part + tail for part in reversed(group[1].split(","))]
        else:
            done.append(one)
        if len(done) > MAX_GLOB_ALTERNATIVES:
            raise LimitError(
                f"The braces of a glob spell more than {MAX_GLOB_ALTERNATIVES:,} names. "
                'Use "*" or "[0-9]".'
            )
    return done


def expand(path: Location, entries: Entries) -> Iterator[Match]:
    """Yield what a path with no alternatives names. One that exists is never a pattern."""
    info = path.info()
    if info.type != fs.FileType.NotFound:
        yield path, info
    elif is_glob(path) and path.parent.path:
        for folder, folder_info in expand(path.parent, entries):
            if folder_info.type != fs.FileType.Directory:
                continue
            if path.name == "**":
                yield from _folders_from(folder, folder_info, entries)
                continue
            for name, entry in entries(folder).items():
                is_visible = not is_hidden(name) or name[0] == path.name[0]
                if name == path.name or (is_visible and fnmatchcase(name, path.name)):
                    yield folder / name, entry


def _folders_from(folder: Location, info: fs.FileInfo, entries: Entries) -> Iterator[Match]:
    yield folder, info
    for name, entry in entries(folder).items():
        if entry.type == fs.FileType.Directory and not is_hidden(name):
            yield from _folders_from(folder / name, entry, entries)
