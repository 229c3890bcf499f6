"""A view of folders in which every write has either wholly happened or not at all."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from pyarrow import fs

from sparktfrecord.errors import PathError
from sparktfrecord.files.globs import Entries, Match
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import is_hidden, is_partition_folder
from sparktfrecord.tfrecord.control import (
    JOURNAL,
    MANIFEST,
    Journal,
    control_file,
    roles_by_write,
    tag_of,
)

Result = TypeVar("Result")

SUCCESS_FILE = "_SUCCESS"

_ATTEMPTS = 100
_BOOKKEEPING = re.compile(
    r"\.tfrecord-.*|_SUCCESS|_temporary|_(started|committed)_.*|\..*\.crc|\.DS_Store"
)


def is_bookkeeping(name: str) -> bool:
    """Whether this is something that we, Hadoop, Databricks or a desktop leave beside shards."""
    return bool(_BOOKKEEPING.fullmatch(name))


class Snapshot:
    """Lists each folder once, leaving out what the journals of unfinished writes hide."""

    def __init__(self) -> None:
        self.listings: dict[Location, dict[str, fs.FileInfo]] = {}
        # Files that committed writes have replaced, and have yet to delete.
        self.replaced: set[Location] = set()
        # Files of fixed names that a write is changing one by one.
        self.unsettled: set[Location] = set()
        self._uncommitted: set[Location] = set()
        self._writes: dict[Location, dict[str, set[str]]] = {}
        self._entries: dict[Location, dict[str, fs.FileInfo]] = {}

    def entries(self, folder: Location) -> dict[str, fs.FileInfo]:
        if folder not in self._entries:
            for owner in reversed([*owners(folder)]):
                self.writes(owner)
            has_journals = self.replaced or self._uncommitted
            self._entries[folder] = {
                name: entry
                for name, entry in self.listings[folder].items()
                if not has_journals or not self._is_hidden(folder / name)
            }
        return self._entries[folder]

    def writes(self, folder: Location) -> dict[str, set[str]]:
        """Return the roles of each write's control files, oldest write first."""
        if folder not in self._writes:
            entries = folder.entries()
            self.listings[folder] = {entry.base_name: entry for entry in entries}
            self._writes[folder] = roles_by_write(entries)
            for write, roles in self._writes[folder].items():
                if JOURNAL in roles:
                    self._read_journal(folder, write, MANIFEST in roles)
        return self._writes[folder]

    def is_removed(self, partition: Location) -> bool:
        """Whether a partition has been removed whole, even if a write is now making it anew."""
        if not partition.exists():
            return True
        if not all(map(is_hidden, self.entries(partition))):
            return False
        return (
            not partition.store.removes_empty_folders
            or bool(self.writes(partition))
            or any(file.parent == partition for file in self._uncommitted)
        )

    def is_stale(self) -> bool:
        """Whether a write has moved on since its folder was listed."""
        # Even one with no sign of a write: files that vanish during a listing are left out of it.
        parents = {folder.parent for folder in self._writes}
        return any(
            writes != roles_by_write(folder.entries())
            for folder, writes in self._writes.items()
            if writes or folder in parents or not is_partition_folder(folder.name)
        )

    def _is_hidden(self, file: Location) -> bool:
        return file in self.replaced or file in self._uncommitted

    def _read_journal(self, folder: Location, write: str, has_committed: bool) -> None:
        journal = Journal.load(control_file(folder, write, JOURNAL))
        if tag_of(write):
            self.unsettled.update(folder / path for path in journal.adds + journal.replaces)
        elif has_committed:
            self.replaced.update(folder / path for path in journal.replaces)
        else:
            self._uncommitted.update(folder / path for path in journal.adds)


def walk(folder: Location, entries: Entries) -> Iterator[Match]:
    """Yield a folder's entries, going into partition folders instead of yielding them."""
    for name, entry in entries(folder).items():
        if entry.type == fs.FileType.Directory and is_partition_folder(name):
            yield from walk(folder / name, entries)
        else:
            yield folder / name, entry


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
