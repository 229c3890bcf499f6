"""Finishing, undoing and taking over writes, whether they are dead or still running."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord import control
from sparktfrecord.tfrecord.control import DRAFT, JOURNAL, MANIFEST, STAGING, Journal, control_file
from sparktfrecord.tfrecord.manifest import Manifest, UnusableManifest, load_manifest
from sparktfrecord.tfrecord.snapshot import Snapshot
from sparktfrecord.threads import for_each

# Nothing tells a killed write from a slow one but its age.
ABANDONED_STAGING_SECONDS = 7 * 24 * 3600
_ABANDONED_PUBLISH_SECONDS = 3600
_LIVELY_SECONDS = 60


@dataclass
class Rival:
    """Another write to a folder that has not been cleared up."""

    folder: Location
    id: str
    has_committed: bool
    # How long ago it began to publish, if it has.
    publishing_seconds: float | None

    @property
    def has_ended(self) -> bool:
        if self.publishing_seconds is None:
            return self.has_committed or control.age_seconds(self.id) > ABANDONED_STAGING_SECONDS
        return self.has_committed or self.publishing_seconds > _ABANDONED_PUBLISH_SECONDS

    @property
    def is_lively(self) -> bool:
        return self.publishing_seconds is not None and self.publishing_seconds < _LIVELY_SECONDS

    @cached_property
    def draft(self) -> Manifest | None:
        """What it is about to add."""
        try:
            return load_manifest(control_file(self.folder, self.id, DRAFT).read_bytes())
        except (PathError, UnusableManifest):
            return None


def rivals_in(snapshot: Snapshot, folders: Iterable[Location], own: str) -> list[Rival]:
    rivals = []
    for folder in folders:
        for write, roles in snapshot.writes(folder).items():
            if write != own and roles != {MANIFEST} and not control.tag_of(write):
                names = [control_file(folder, write, one).name for one in roles & {DRAFT, JOURNAL}]
                entries = [snapshot.listings[folder][name] for name in names]
                times = [(one.mtime_ns or time.time_ns()) / 1e9 for one in entries]
                seconds = time.time() - max(times) if times else None
                rivals.append(Rival(folder, write, MANIFEST in roles, seconds))
    return rivals


def claim_file(folder: Location, write: str) -> Location:
    """A write that finds this file gone knows that another has stopped it."""
    return control_file(folder, write, STAGING) / "claim"


def backup_file(folder: Location, write: str, number: int) -> Location:
    """Where a write keeps the file at that place in its journal's `replaces`."""
    return control_file(folder, write, STAGING) / f"replaced-{number}"


def settle(folder: Location, write: str) -> None:
    """Finish a write that has committed, and undo one that has not. It must have stopped."""
    if control.tag_of(write):
        restore_backups(folder, write)
    if (journal := _revoke(folder, write)) is not None:
        has_committed = control.has_committed(folder, write)
        if has_committed and journal.replaces:
            folder.sync()
        leftovers = [folder / one for one in (journal.replaces if has_committed else journal.adds)]
        for_each(Location.delete, leftovers, folder.is_local)
        for emptied in {file.parent for file in leftovers}:
            while emptied != folder:
                emptied.delete_if_empty()
                emptied = emptied.parent
        control_file(folder, write, JOURNAL).delete()
    if (manifest := control_file(folder, write, MANIFEST)).info(is_file=True).size == 0:
        manifest.delete()


def clear_the_way(rivals: list[Rival], empty_file: Location) -> list[Location]:
    """Settle the writes that have ended, and stop the others.

    Return the shards that the stopped writes were adding and that must outlast them. On an
    object store a copy under way may still land. So such a write keeps its shards and its
    journal, and ours replaces the shards if it commits.
    """
    taken = []
    for rival in rivals:
        folder, write = rival.folder, rival.id
        if rival.has_ended or folder.store.renames:
            settle(folder, write)
        elif journal := _revoke(folder, write):
            # Its commit may be under way too. Where a store refuses to make a file twice, an
            # empty file in its manifest's place and that commit cannot both be made. Some
            # servers only pretend to refuse, so that is tried first.
            if folder.store.creates_once and not empty_file.move_to_new(empty_file):
                empty_file.move_to_new(control_file(folder, write, MANIFEST))
            if control.has_committed(folder, write):
                settle(folder, write)
            else:
                taken += [folder / path for path in journal.adds]
    return taken


def _revoke(folder: Location, write: str) -> Journal | None:
    """Leave a write nothing to commit or to move in, and return its journal if it has one."""
    claim_file(folder, write).delete()
    control_file(folder, write, STAGING).delete(is_folder=True)
    control_file(folder, write, DRAFT).delete()
    return _journal(folder, write)


def restore_backups(folder: Location, write: str) -> None:
    """Undo a write of files with fixed names. The new ones go first, so that none mix."""
    if (journal := _journal(folder, write)) is None:
        return
    for_each(Location.delete, [folder / path for path in journal.adds], folder.is_local)
    for number, path in enumerate(journal.replaces):
        if not (folder / path).exists():
            backup_file(folder, write, number).copy_to(folder / path)
            (folder / path).sync()
    folder.sync()
    control_file(folder, write, JOURNAL).delete()


def _journal(folder: Location, write: str) -> Journal | None:
    """Look before reading, since a journal can appear just after a read has missed it."""
    journal = control_file(folder, write, JOURNAL)
    try:
        return Journal.load(journal) if journal.exists(is_file=True) else None
    except PathError:
        if journal.exists(is_file=True):
            raise
        return None
