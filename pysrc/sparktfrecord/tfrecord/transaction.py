"""Staging files and publishing all of them or none. docs/files.md gives the protocol."""

import contextlib
import random
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import TracebackType

from sparktfrecord.errors import PathError, PathExistsError, TFRecordWarning
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord import control
from sparktfrecord.tfrecord.control import DRAFT, JOURNAL, MANIFEST, STAGING, Journal, control_file
from sparktfrecord.tfrecord.recovery import backup_file, claim_file, restore_backups, settle
from sparktfrecord.tfrecord.snapshot import owners
from sparktfrecord.threads import for_each, in_background

# A write renews its draft ten times in this long. One whose draft stands still is dead.
LEASE_SECONDS = 10.0


class Transaction:
    """The shards of a folder, or files of fixed names that `target` is or is the prefix of.

    As a context manager, it leaves nothing behind unless it has committed.
    """

    def __init__(self, target: Location, is_folder: bool, after: str | None = None) -> None:
        """Its ID sorts after that of the write `after`, whatever the clocks say."""
        self.target = target
        self.folder = target if is_folder else target.parent
        self.id = control.new_write_id(None if is_folder else target.name, after)
        self.staging = self._control(STAGING)
        self.claim = claim_file(self.folder, self.id)
        self._new_folders: list[Location] = []
        self._earlier: dict[str, set[str]] = {}

    @property
    def has_committed(self) -> bool:
        return control.has_committed(self.folder, self.id)

    def begin(self) -> None:
        folder = self.folder
        while (
            folder.store.removes_empty_folders and folder != folder.parent and not folder.exists()
        ):
            self._new_folders.append(folder)
            folder = folder.parent
        try:
            self.staging.make_folder()
            self.claim.write_bytes(b"")
        except BaseException:
            self.abort()
            raise

    def abort(self) -> None:
        """Undo whatever has not been committed, and clear up."""
        try:
            settle(self.folder, self.id)
        except PathError as failure:
            # Raising would hide the first error, or have the user repeat an append that worked.
            message = f"{failure} A later write to {self.target} will clear up what is left."
            warnings.warn(message, TFRecordWarning, stacklevel=4)
        for folder in self._new_folders:
            folder.delete_if_empty()

    def __enter__(self) -> "Transaction":
        self.begin()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        was_overtaken = isinstance(error, PathError) and not self.claim.exists(is_file=True)
        self.abort()
        if was_overtaken and not isinstance(error, PathExistsError):
            raise self.overtaken() from None

    def overtaken(self) -> PathError:
        return PathError(
            f"Another write took over {self.target} first, so this one published nothing. "
            "Run it again if you still want it."
        )

    def staged_sizes(self) -> dict[str, int]:
        return {entry.base_name: entry.size for entry in self.staging.entries()}

    def announce(self, draft: bytes) -> None:
        """Show other writes to the folder what this one is about to add."""
        self._put(DRAFT, draft)

    def commit(self, files: Mapping[str, str], replaces: Sequence[str], manifest: bytes) -> None:
        """Publish shards: `files` has the staged name for each path. The manifest commits them."""
        journal = Journal(list(files), list(replaces))
        (self.staging / MANIFEST).write_bytes(manifest)
        self._sync_staged(replaces, [*files.values(), MANIFEST])
        self._put(JOURNAL, journal.dump(), is_synced=bool(replaces))
        partitions = {(self.folder / path).parent for path in files} - {self.folder}
        for_each(Location.make_folder, partitions, self.folder.is_local)
        self._move_in(files, is_synced=bool(replaces))
        # This fails if another write has taken the staged files away, or the manifest's place.
        try:
            if not (self.staging / MANIFEST).move_to_new(self._control(MANIFEST)):
                raise self.overtaken()
        except PathError:
            if not self.has_committed:  # A store may do the work and lose its answer.
                raise

    @contextlib.contextmanager
    def turn(self) -> Iterator[list[str]]:
        """Wait until no other write is publishing these fixed names, and yield the folder's names.

        Shards have new names, so writes to a folder need not take turns.
        """
        names = self._wait_for_turn()
        is_over = threading.Event()
        renewal = in_background(lambda: self._renew_draft(is_over))
        try:
            yield names
        except BaseException:
            with contextlib.suppress(PathError):
                restore_backups(self.folder, self.id)
            raise
        finally:
            is_over.set()
            renewal.result()

    def commit_in_place(
        self,
        files: Mapping[str, str],
        replaces: Sequence[str],
        manifest: bytes | None = None,
        before_commit: Callable[[], object] | None = None,
    ) -> None:
        """In a turn, publish files of fixed names. If `before_commit` fails, so does this."""
        self._sync_staged(replaces, files.values())
        for write, roles in self._earlier.items():
            if roles != {MANIFEST}:
                settle(self.folder, write)
        if len(files) == 1 and set(replaces) <= set(files) and before_commit is None:
            self._commit_one(*next(iter(files.items())), bool(replaces), manifest)
        else:
            self._commit_several(files, replaces, before_commit or (lambda: None))
        with contextlib.suppress(PathError):
            for write, roles in self._earlier.items():
                if MANIFEST in roles:
                    control_file(self.folder, write, MANIFEST).delete()

    def _commit_one(self, name: str, staged: str, replaces: bool, manifest: bytes | None) -> None:
        """The move commits. A manifest goes in first, and speaks once the file matches it."""
        file, target = self.staging / staged, self.folder / name
        size = file.info().size
        try:
            if manifest is not None:
                self._put(MANIFEST, manifest, is_synced=replaces)
            if replaces:
                file.move_to(target)
            elif not file.move_to_new(target):
                raise PathExistsError(f"{target} already exists: another write has just made it.")
        except BaseException as error:
            with contextlib.suppress(PathError):
                if isinstance(error, PathExistsError) or target.info().size != size:
                    self._control(MANIFEST).delete()
            raise
        if replaces:
            self.folder.sync()

    def _commit_several(
        self, files: Mapping[str, str], replaces: Sequence[str], before_commit: Callable[[], object]
    ) -> None:
        """Deleting the journal commits. Until then it says how to put the old files back."""
        old, is_local = [self.folder / path for path in replaces], self.folder.is_local
        backups = {file: backup_file(self.folder, self.id, at) for at, file in enumerate(old)}
        for_each(lambda file: file.copy_to(backups[file]), old, is_local)
        self._sync_staged(replaces, ["", *(backup.name for backup in backups.values())])
        self._put(JOURNAL, Journal(list(files), list(replaces)).dump(), is_synced=bool(old))
        for_each(Location.delete, old, is_local)
        self._move_in(files, is_synced=bool(old))
        before_commit()
        self._control(JOURNAL).delete()
        if old:
            self.folder.sync()

    def _wait_for_turn(self) -> list[str]:
        draft, first_seen = self._control(DRAFT), dict[tuple[str, int], float]()
        while True:
            draft.write_bytes(b"")
            entries = {entry.base_name: entry for entry in self.folder.entries()}
            others = {
                write: roles
                for write, roles in control.roles_by_write(entries.values()).items()
                if write != self.id and control.tag_of(write) == control.tag_of(self.id)
            }
            publishing = [write for write, roles in others.items() if roles & {DRAFT, JOURNAL}]
            now, is_busy = time.monotonic(), False
            for write in publishing:
                entry = entries.get(control_file(self.folder, write, DRAFT).name)
                since = first_seen.setdefault((write, entry.mtime_ns if entry else 0), now)
                is_busy |= now - since < LEASE_SECONDS
            if is_busy:
                draft.delete()
                time.sleep(random.uniform(0, LEASE_SECONDS / 50))
            elif publishing:
                for write in publishing:
                    settle(self.folder, write)
            elif not self.claim.exists(is_file=True):
                raise self.overtaken()
            else:
                # A later write that is still staging is left to take its own turn.
                self._earlier = {
                    write: roles
                    for write, roles in others.items()
                    if write < self.id or MANIFEST in roles
                }
                return list(entries)

    def _renew_draft(self, is_over: threading.Event) -> None:
        while not is_over.wait(LEASE_SECONDS / 10):
            with contextlib.suppress(PathError):
                self._control(DRAFT).write_bytes(b"")

    def _sync_staged(self, replaces: Sequence[str], names: Iterable[str]) -> None:
        """Syncing is slow, so it is done only where old files are about to go."""
        for name in names if replaces else ():
            (self.staging / name).sync()

    def _move_in(self, files: Mapping[str, str], is_synced: bool) -> None:
        staging, folder = self.staging, self.folder
        for_each(
            lambda path: (staging / files[path]).move_to(folder / path), files, folder.is_local
        )
        if is_synced:
            for one in {owner for path in files for owner in owners((folder / path).parent)}:
                one.sync()

    def _put(self, role: str, content: bytes, is_synced: bool = False) -> None:
        """Make a control file appear whole."""
        staged = self.staging / role
        staged.write_bytes(content)
        if is_synced:
            staged.sync()
        staged.move_to(self._control(role))
        if is_synced:
            self.folder.sync()

    def _control(self, role: str) -> Location:
        return control_file(self.folder, self.id, role)
