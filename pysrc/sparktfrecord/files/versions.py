"""Noticing that a file has been replaced since it was listed, before its rows can mix."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location

# Stores round a file's time to a second or two, and their clocks differ a little from ours.
_CLOCK_SLACK_SECONDS = 5
_REMOTE_CHECK_SECONDS = 1


@dataclass(frozen=True)
class Version:
    size: int
    modified_ns: int
    listed_at: float
    # For an object so new that a replacement could have the same time.
    etag: bytes | None = None

    @staticmethod
    def of(location: Location, entry: fs.FileInfo) -> "Version":
        now, modified_ns = time.time(), entry.mtime_ns or 0
        is_new = now - modified_ns / 1e9 < _CLOCK_SLACK_SECONDS and not location.store.renames
        return Version(
            entry.size, modified_ns, now, _size_and_etag(location)[1] if is_new else None
        )

    def is_current(self, location: Location) -> bool:
        if self.etag:
            # The tag was asked for after the listing, so it may already be a replacement's.
            return (self.size, self.etag) == _size_and_etag(location)
        if not location.is_local:
            # A listing can give a finer time than a look at one object.
            entry, seconds = location.info(), self.modified_ns // 10**9
            return (entry.size, (entry.mtime_ns or 0) // 10**9) == (self.size, seconds)
        status = os.stat(location.path)  # noqa: PTH116 (pathlib would take as long again)
        # An executor may have its own copy of the file, with another time.
        is_older_copy = status.st_ctime < self.listed_at - _CLOCK_SLACK_SECONDS
        is_unmodified = status.st_mtime_ns == self.modified_ns or is_older_copy
        return status.st_size == self.size and is_unmodified


@contextlib.contextmanager
def unchanged(location: Location, version: Version | None) -> Iterator[Callable[..., None]]:
    """Yield a check to call after each read. A remote file is asked once a second, and last."""
    checked_at, is_due = -math.inf, False

    def check(at_once: bool = False) -> None:
        nonlocal checked_at, is_due
        is_soon = time.monotonic() < checked_at + _REMOTE_CHECK_SECONDS
        is_due = is_soon and not (at_once or location.is_local)
        if version is None or is_due:
            return
        checked_at = time.monotonic()
        if not version.is_current(location):
            raise PathError(
                f"Cannot read {location}: it has changed since it was opened, so its old and new "
                "rows would mix. Open it again."
            ) from None

    try:
        yield check
    except Exception:
        # A change looks like damage, and is the better explanation.
        check(at_once=True)
        raise
    if is_due:
        check(at_once=True)


def identity(location: Location, version: Version | None) -> tuple[object, ...]:
    """Return what tells a file from any that takes its name. With no version, none ever does."""
    if version is None:
        return ()
    if not location.is_local:
        return version.size, version.modified_ns, version.etag
    # A copy can keep a file's time of modification, but not its time of change.
    with location.explained("read"):
        return version.size, version.modified_ns, Path(location.path).stat().st_ctime_ns


def _size_and_etag(location: Location) -> tuple[int, bytes | None]:
    with location.explained("read"):
        return location.store.size_and_tag(location.path)
