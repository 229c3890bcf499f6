"""Publishing staged shards so that readers see all of a write or none of it."""

import re
import warnings
from collections.abc import Iterable, Sequence
from types import TracebackType

import pyarrow as pa
from pyarrow import fs

from sparktfrecord.codec.doubles import refuse_changed_whole_numbers
from sparktfrecord.errors import ArgumentError, PathError, PathExistsError, TFRecordWarning
from sparktfrecord.schema.merge import check_vector_sizes, merge_written
from sparktfrecord.schema.profile import Description, merge_profiles
from sparktfrecord.storage import control
from sparktfrecord.storage.compression import SUFFIXES
from sparktfrecord.storage.control import DRAFT, JOURNAL, MANIFEST, STAGING, Journal, control_file
from sparktfrecord.storage.listing import list_shards, written_descriptions
from sparktfrecord.storage.locations import Location, for_each
from sparktfrecord.storage.manifest import Manifest, dump_manifest
from sparktfrecord.storage.record_reader import starts_with_record
from sparktfrecord.storage.recovery import claim_file, clear_the_way, settle
from sparktfrecord.storage.shard_writer import StagedShard
from sparktfrecord.storage.snapshot import Snapshot, consistently, is_bookkeeping, is_hidden
from sparktfrecord.storage.staging import Staged, stage, stage_empty_shard
from sparktfrecord.storage.write_options import APPEND, ERROR, IGNORE, OVERWRITE, WriteOptions

_SHARD_NAME = re.compile(r"part-.*|.*\.tfrecord.*")


class Write:
    """One write to a folder. As a context manager, it leaves nothing behind unless published."""

    # S3 publishes by copying, which it refuses for an object past 5 GiB.
    max_shard_bytes: int | None = 3 << 30

    def __init__(self, target: Location, options: WriteOptions) -> None:
        self.target, self.options = target, options
        self.folder = target
        self.id = control.new_write_id()
        self._new_folders: list[Location] = []

    @property
    def staging(self) -> Location:
        return self._control(STAGING)

    @property
    def _claim(self) -> Location:
        return claim_file(self.folder, self.id)

    @property
    def has_committed(self) -> bool:
        return self._control(MANIFEST).exists()

    def _control(self, role: str) -> Location:
        return control_file(self.folder, self.id, role)

    def is_wanted(self) -> bool:
        """Apply the save mode: raise if it forbids the write, and return False if it skips it."""
        mode = self.options.mode
        if mode == OVERWRITE:
            self._replaced_files()
        elif mode == APPEND:
            self._check_appendable(Description(self.options.layout, {}, 0))
        elif self._has_data():
            if mode == IGNORE:
                return False
            raise PathExistsError(
                f'{self.target} already exists. Use mode = "overwrite" or "append", or a new path.'
            )
        return True

    def __enter__(self) -> "Write":
        folder = self.folder
        while folder.is_local and not folder.exists():
            self._new_folders.append(folder)
            folder = folder.parent
        try:
            self.staging.make_folder()
            self._claim.write_bytes(b"")
        except BaseException:
            self._clear_up()
            raise
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        was_overtaken = isinstance(error, PathError) and not self._claim.exists()
        self._clear_up()
        if was_overtaken and not isinstance(error, PathExistsError):
            raise PathError(
                f"Another write took over {self.target} first, so this one published nothing. "
                "Run it again if you still want it."
            ) from None

    def _clear_up(self) -> None:
        try:
            settle(self.folder, self.id)
        except PathError as failure:
            # Raising would hide the first error, or have the user repeat an append that worked.
            message = f"{failure} A later write to {self.target} will clear up what is left."
            warnings.warn(message, TFRecordWarning, stacklevel=4)
        for folder in self._new_folders:
            folder.delete_if_empty()

    def stage(self, batches: Iterable[pa.RecordBatch]) -> Staged:
        """Do one task's share, here or on an executor."""
        if not self.staging.exists():
            raise PathError(
                f"A task cannot see the folder that the driver made in {self.target}. Executors "
                'must share that storage with the driver, or use write_locality = "local".'
            )
        return stage(batches, self.staging, self.options, self.max_shard_bytes)

    def describe(self, tasks: Sequence[Staged]) -> Description:
        """Judge what only the whole table shows, and describe it."""
        refuse_changed_whole_numbers(task.rounding for task in tasks)
        description = Description(
            self.options.layout,
            merge_profiles(task.profiles for task in tasks),
            sum(shard.contents.records for task in tasks for shard in task.shards),
        )
        check_vector_sizes(description)
        return description

    def unseen(self, shards: Sequence[StagedShard]) -> list[StagedShard]:
        """Return the shards that are not in the staging folder as their tasks reported them."""
        sizes = {entry.base_name: entry.size for entry in self.staging.entries()}
        return [shard for shard in shards if sizes.get(shard.name) != shard.contents.size]

    def publish_tasks(self, tasks: Sequence[Staged]) -> None:
        self.publish([shard for task in tasks for shard in task.shards], self.describe(tasks))

    def publish(self, shards: Sequence[StagedShard], description: Description) -> None:
        if unseen := self.unseen(shards):
            raise PathError(
                f"{len(unseen)} of the {len(shards)} files that tasks wrote under {self.target} "
                "are missing there, so nothing was published. Executors must write to storage "
                'that the driver sees too: use a shared path, or write_locality = "local".'
            )
        self._commit(
            shards or [stage_empty_shard(self.staging, self.options.compression)], description
        )

    def _commit(self, shards: Sequence[StagedShard], description: Description) -> None:
        digits = max(5, len(str(len(shards))))
        suffix = SUFFIXES[self.options.compression]
        by_path = {
            f"{shard.folder}/part-{self.id}-{index:0{digits}}{suffix}".lstrip("/"): shard
            for index, shard in enumerate(shards)
        }
        manifest = Manifest(description, {path: one.contents for path, one in by_path.items()})
        mode = self.options.mode
        if mode in (ERROR, IGNORE) and not self.is_wanted():
            return
        self._put(DRAFT, dump_manifest(manifest))
        taken = clear_the_way(self.folder, self.id, takes_over=mode != APPEND)
        if mode == APPEND:
            self._check_appendable(description)
        elif mode != OVERWRITE and not self.is_wanted():
            return
        replaces = taken + (self._replaced_files() if mode == OVERWRITE else [])
        self._put(JOURNAL, Journal(list(by_path), replaces).dump())
        for folder in {shard.folder for shard in shards} - {""}:
            (self.folder / folder).make_folder()
        staging = self.staging
        for_each(
            lambda path: (staging / by_path[path].name).move_to(self.folder / path),
            by_path,
            self.folder.is_local,
        )
        # The commit. It fails if another write has taken the draft away.
        try:
            self._control(DRAFT).move_to(self._control(MANIFEST))
        except PathError:
            if not self.has_committed:  # A store may do the work and lose its answer.
                raise

    def _put(self, role: str, content: bytes) -> None:
        """Make a control file appear whole."""
        (self.staging / role).write_bytes(content)
        (self.staging / role).move_to(self._control(role))

    def _has_data(self) -> bool:
        return bool(self.target.info().is_file) or consistently(
            lambda snapshot: any(
                not is_hidden(location.name) for location, _ in snapshot.walk(self.folder)
            )
        )

    def _require_folder(self) -> None:
        if self.target.info().is_file:
            raise PathError(f"{self.target} is a file, not a folder. Choose another path.")

    def _check_appendable(self, description: Description) -> None:
        self._require_folder()
        if self.folder.exists():
            existing = written_descriptions(list_shards([self.folder], may_be_empty=True))
            merge_written([*existing, ("the table to append", description)])

    def _replaced_files(self) -> list[str]:
        self._require_folder()
        return consistently(self._old_files)

    def _old_files(self, snapshot: Snapshot) -> list[str]:
        """List what an overwrite removes, refusing a folder that holds anything else."""
        unfinished = {
            control_file(self.folder, write, role)
            for write, roles in snapshot.writes(self.folder).items()
            for role in roles - {MANIFEST}
        }
        entries = [entry for entry in snapshot.walk(self.folder) if entry[0] not in unfinished]
        verdicts = for_each(lambda entry: _is_replaceable(*entry), entries, self.folder.is_local)
        for (location, _), is_replaceable in zip(entries, verdicts, strict=True):
            if not is_replaceable:
                raise PathError(
                    f"Refusing to overwrite {self.target}: {location.relative_to(self.folder)} is "
                    "not part of a TFRecord data set. Move it away, or choose another path."
                )
        return [location.relative_to(self.folder) for location, entry in entries if entry.is_file]


class SingleFileWrite(Write):
    """One write to one file. Its manifest goes in first, and speaks once the file matches it."""

    max_shard_bytes = None

    def __init__(self, target: Location, options: WriteOptions) -> None:
        if options.mode == APPEND or options.layout.partition_by or options.max_records_per_file:
            raise ArgumentError(
                f"{target} names a single file, which cannot be appended to or split. "
                "Write to a folder to append, or for `partition_by` or `max_records_per_file`."
            )
        super().__init__(target, options)
        self.folder, self.id = target.parent, control.new_write_id(target.name)

    def _has_data(self) -> bool:
        return self.target.exists()

    def _replaced_files(self) -> list[str]:
        if self.target.exists() and not _is_replaceable(self.target, self.target.info()):
            raise PathError(
                f"Refusing to overwrite {self.target}: it is not a TFRecord file. "
                "Move it away, or choose another path."
            )
        return []

    def _commit(self, shards: Sequence[StagedShard], description: Description) -> None:
        (shard,) = shards
        if not self.is_wanted():
            return
        manifest = Manifest(description, {self.target.name: shard.contents})
        self._put(MANIFEST, dump_manifest(manifest))
        (self.staging / shard.name).move_to(self.target)
        for write in control.roles_by_write(entry.base_name for entry in self.folder.entries()):
            if write < self.id and control.tag_of(write) == control.tag_of(self.id):
                settle(self.folder, write)
                control_file(self.folder, write, MANIFEST).delete()


def _is_replaceable(location: Location, entry: fs.FileInfo) -> bool:
    if is_bookkeeping(location.name):
        return True
    if not entry.is_file or is_hidden(location.name):
        return False
    if control.is_own_shard(location.name):
        return True
    return (
        starts_with_record(location) if entry.size else bool(_SHARD_NAME.fullmatch(location.name))
    )
