"""A view of folders in which every write has either wholly happened or not at all."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from pyarrow import fs

from sparktfrecord.errors import PathError
from sparktfrecord.storage.control import JOURNAL, MANIFEST, Journal, control_file, roles_by_write
from sparktfrecord.storage.locations import Location
from sparktfrecord.storage.partitions import is_partition_folder

Result = TypeVar("Result")

_ATTEMPTS = 100
_BOOKKEEPING = re.compile(
    r"\.tfrecord-.*|_SUCCESS|_temporary|_(started|committed)_.*|\..*\.crc|\.DS_Store"
)


def is_bookkeeping(name: str) -> bool:
    """Whether this is something that we, Hadoop, Databricks or a desktop leave beside shards."""
    return bool(_BOOKKEEPING.fullmatch(name))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and not is_partition_folder(name)


class Snapshot:
    """Lists each folder once, leaving out what the journals of unfinished writes hide."""

    def __init__(self) -> None:
        self._listings: dict[Location, dict[str, fs.FileInfo]] = {}
        self._writes: dict[Location, dict[str, set[str]]] = {}
        self._hidden: dict[Location, set[str]] = {}
        self._entries: dict[Location, dict[str, fs.FileInfo]] = {}

    def entries(self, folder: Location) -> dict[str, fs.FileInfo]:
        if folder not in self._entries:
            hidden = set().union(*map(self._hidden_by, owners(folder)))
            self._entries[folder] = {
                name: entry
                for name, entry in self._listing(folder).items()
                if not hidden or (folder / name).path not in hidden
            }
        return self._entries[folder]

    def walk(self, folder: Location) -> Iterator[tuple[Location, fs.FileInfo]]:
        """Yield a folder's entries, going into partition folders instead of yielding them."""
        for name, entry in self.entries(folder).items():
            if entry.type == fs.FileType.Directory and is_partition_folder(name):
                yield from self.walk(folder / name)
            else:
                yield folder / name, entry

    def writes(self, folder: Location) -> dict[str, set[str]]:
        self._listing(folder)
        return self._writes[folder]

    def is_stale(self) -> bool:
        """Whether a write has moved on since its folder was listed."""
        # Even one with no sign of a write: files that vanish during a listing are left out of it.
        return any(
            writes != roles_by_write(entry.base_name for entry in folder.entries())
            for folder, writes in self._writes.items()
            if writes or not is_partition_folder(folder.name)
        )

    def _listing(self, folder: Location) -> dict[str, fs.FileInfo]:
        if folder not in self._listings:
            self._listings[folder] = {entry.base_name: entry for entry in folder.entries()}
            self._writes[folder] = roles_by_write(self._listings[folder])
        return self._listings[folder]

    def _hidden_by(self, folder: Location) -> set[str]:
        if folder not in self._hidden:
            hidden: set[str] = set()
            for write, roles in self.writes(folder).items():
                if JOURNAL in roles:
                    journal = Journal.load(control_file(folder, write, JOURNAL))
                    paths = journal.replaces if MANIFEST in roles else journal.adds
                    hidden.update((folder / path).path for path in paths)
            self._hidden[folder] = hidden
        return self._hidden[folder]


def owners(folder: Location) -> Iterator[Location]:
    """Yield the folders whose manifests and journals may speak for the files in `folder`."""
    yield folder
    while is_partition_folder(folder.name):
        folder = folder.parent
        yield folder


def consistently(look: Callable[[Snapshot], Result]) -> Result:
    """Run `look`, again if a write was being published meanwhile."""
    for _ in range(_ATTEMPTS):
        snapshot = Snapshot()
        try:
            result = look(snapshot)
        except PathError:
            if not snapshot.is_stale():
                raise
        else:
            if not snapshot.is_stale():
                return result
    raise PathError("The folder keeps changing while it is listed. Try when its writes are done.")
