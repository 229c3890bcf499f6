"""Finishing, undoing and taking over writes, whether they are dead or still running."""

import time

from sparktfrecord.errors import PathError
from sparktfrecord.storage import control
from sparktfrecord.storage.control import DRAFT, JOURNAL, MANIFEST, STAGING, Journal, control_file
from sparktfrecord.storage.locations import Location, for_each

# Nothing tells a killed write from a slow one but its age.
_ABANDONED_STAGING_SECONDS = 7 * 24 * 3600
_ABANDONED_PUBLISH_SECONDS = 3600


def claim_file(folder: Location, write: str) -> Location:
    """The file by whose loss a write learns why it failed."""
    return control_file(folder, write, STAGING) / "claim"


def settle(folder: Location, write: str) -> None:
    """Finish a write that has committed, and undo one that has not. It must have stopped."""
    if (journal := _revoke(folder, write)) is None:
        return
    has_committed = control_file(folder, write, MANIFEST).exists()
    leftovers = [folder / path for path in (journal.replaces if has_committed else journal.adds)]
    for_each(Location.delete, leftovers, folder.is_local)
    for emptied in {file.parent for file in leftovers}:
        while emptied != folder:
            emptied.delete_if_empty()
            emptied = emptied.parent
    control_file(folder, write, JOURNAL).delete()


def clear_the_way(folder: Location, own: str, takes_over: bool) -> list[str]:
    """Settle the writes that have ended, and with `takes_over` stop those that have not.

    Return the shards that the stopped writes were adding and that must outlast them. On an
    object store a copy under way may still land, and may even be the commit. So such a write
    keeps its shards and its journal, and ours replaces the shards if it commits.
    """
    entries = {entry.base_name: entry for entry in folder.entries()}
    taken = []
    for write, roles in control.roles_by_write(entries).items():
        if write == own or roles == {MANIFEST} or control.tag_of(write):
            continue
        files = [control_file(folder, write, role).name for role in roles & {DRAFT, JOURNAL}]
        ages = [time.time() - entries[name].mtime_ns / 1e9 for name in files]
        is_abandoned = (
            min(ages) > _ABANDONED_PUBLISH_SECONDS
            if ages
            else control.age_seconds(write) > _ABANDONED_STAGING_SECONDS
        )
        is_in_the_way = takes_over and (bool(files) or write < own)
        if MANIFEST in roles or is_abandoned or (is_in_the_way and not folder.is_in_bucket):
            settle(folder, write)
        elif is_in_the_way and (journal := _revoke(folder, write)):
            taken += journal.adds
    return taken


def _revoke(folder: Location, write: str) -> Journal | None:
    """Leave a write nothing to commit or to move in, and return its journal if it has one."""
    claim_file(folder, write).delete()
    control_file(folder, write, DRAFT).delete()
    control_file(folder, write, STAGING).delete(is_folder=True)
    journal = control_file(folder, write, JOURNAL)
    try:
        return Journal.load(journal)
    except PathError:
        if journal.exists():
            raise
        return None
