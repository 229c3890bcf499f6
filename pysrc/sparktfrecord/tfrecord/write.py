"""One write of a table: its tasks' shards, its save mode, and the transaction that publishes it."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from sparktfrecord.codec.doubles import refuse_changed_values
from sparktfrecord.codec.ranges import unpacked_ranges
from sparktfrecord.errors import (
    ArgumentError,
    DataLossError,
    PathError,
    PathExistsError,
    TFRecordWarning,
)
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import is_partition_folder, spelled
from sparktfrecord.schema.merge import check_vector_sizes
from sparktfrecord.schema.profile import Description
from sparktfrecord.tfrecord.compression import SUFFIXES
from sparktfrecord.tfrecord.destination import Destination, require_replaceable
from sparktfrecord.tfrecord.history import History
from sparktfrecord.tfrecord.index import index_name
from sparktfrecord.tfrecord.manifest import Manifest, dump_manifest
from sparktfrecord.tfrecord.recovery import clear_the_way
from sparktfrecord.tfrecord.shard_writer import StagedShard, Targets
from sparktfrecord.tfrecord.snapshot import SUCCESS_FILE, Snapshot, consistently
from sparktfrecord.tfrecord.staging import Staged, stage, stage_empty_shard
from sparktfrecord.tfrecord.summaries import merged, put_aside
from sparktfrecord.tfrecord.transaction import Transaction
from sparktfrecord.tfrecord.write_options import (
    APPEND,
    ERROR,
    IGNORE,
    OVERWRITE,
    WriteOptions,
)
from sparktfrecord.threads import Workers

# An object store publishes by copying, and S3 copies up to 5 GiB in one request.
_MAX_SHARD_BYTES = 3 << 30
_LOCAL_WRITES = (
    'To leave shards on their own disks, use write_locality = "local" in spark_write_tfrecord().'
)


class Write:
    """Tasks get a copy of this, to call `stage`. The driver calls the rest."""

    # Whether tasks leave a large summary in the staging folder, to spare the driver's memory.
    stages_summaries = False

    def __init__(self, target: Location, options: WriteOptions, is_folder: bool = True) -> None:
        is_divided = options.layout.partition_by or options.max_records_per_file
        if not is_folder and (options.mode == APPEND or is_divided):
            raise ArgumentError(
                f"{target} names a single file, which cannot be appended to or split. "
                "Write to a folder to append, or for `partition_by` or `max_records_per_file`."
            )
        self.target, self.options, self._is_folder = target, options, is_folder
        after = History(target).last_write if options.write_id else None
        self.transaction = Transaction(target, is_folder, after)
        # If the target is a partition of a table: the values that its folders stand for.
        self._partition: dict[str, str | None] = {}
        self._seemed_routine = False

    def is_wanted(self) -> bool:
        """Apply the save mode: raise if it forbids the write, and return False if it skips it."""
        if not self._is_allowed() or self._is_repeated():
            return False
        if self._is_folder:
            self._seemed_routine = self._is_routine(Description(self.options.layout, {}, 0), set())
            if not self._seemed_routine:
                self._partition = consistently(
                    lambda one: self._destination(one).check_beforehand()
                )
        elif self.target.exists():
            require_replaceable(self.target, [(self.target, self.target.info())])
        return True

    def has_data(self) -> bool:
        if not self._is_folder or self.target.info().is_file:
            return self.target.exists()
        return consistently(lambda snapshot: self._destination(snapshot).has_data())

    def stage(self, batches: Iterable[pa.RecordBatch], task: int | None = None) -> Staged:
        """Do one task's share, here or on an executor. Number all tasks, in order, or none."""
        if not self.transaction.staging.exists():
            raise PathError(
                f"A task cannot see the folder that the driver made in {self.target}. Executors "
                f"must share that storage with the driver. {_LOCAL_WRITES}"
            )
        max_bytes = _MAX_SHARD_BYTES if self._is_folder else None
        batches = self._within_partition(batches) if self._partition else batches
        staged = stage(
            batches, self.transaction.staging, self.options, max_bytes, self._targets(task)
        )
        return put_aside(staged, self.transaction.staging) if self.stages_summaries else staged

    def describe(self, tasks: Sequence[Staged], workers: Workers | None = None) -> Description:
        """Judge what only the whole table shows, and describe it."""
        whole = merged(tasks, self.transaction.staging, workers)
        refuse_changed_values(whole.rounding)
        description = Description(
            self.options.layout,
            whole.profiles,
            sum(shard.contents.records for task in tasks for shard in task.shards),
        )
        check_vector_sizes(description)
        return description

    def unseen(self, shards: Sequence[StagedShard]) -> list[StagedShard]:
        """Return the shards that are not in the staging folder as their tasks reported them."""
        sizes = self.transaction.staged_sizes()
        return [
            shard
            for shard in shards
            if shard.name not in sizes
            or not (shard.is_deferred or sizes[shard.name] == shard.contents.size)
        ]

    def publish_tasks(self, tasks: Sequence[Staged], workers: Workers | None = None) -> None:
        shards = [shard for task in tasks for shard in task.shards]
        self.publish(
            shards, self.describe(tasks, workers), {shard.folder for shard in shards}, workers
        )

    def publish(
        self,
        shards: Sequence[StagedShard],
        description: Description,
        partitions: set[str],
        workers: Workers | None = None,
    ) -> None:
        """`partitions` has the folders of the whole write. `workers` read other tools' files."""
        if unseen := self.unseen(shards):
            raise PathError(
                f"{len(unseen)} of the {len(shards)} files that tasks wrote under {self.target} "
                "are missing there, so nothing was published. Executors must write to storage "
                f"that the driver sees too. {_LOCAL_WRITES}"
            )
        # A stream would otherwise leave a file for each moment in which nothing came.
        if not shards and self.options.write_id and History(self.target).last_write:
            return
        shards = shards or [stage_empty_shard(self.transaction.staging, self.options.compression)]
        ranges = unpacked_ranges([shard.ranges for shard in shards], description.layout)
        shards = [
            replace(shard, contents=replace(shard.contents, ranges=own))
            for shard, own in zip(shards, ranges, strict=True)
        ]
        if not self._is_folder:
            self._publish_file(shards[0], description)
        elif self._publish_folder(shards, description, partitions, workers):
            self._mark_success()

    def _targets(self, task: int | None) -> Targets | None:
        """A task that names its own shards spares some stores a copy of each."""
        if task is None or not (self._is_folder and self.target.store.defers_uploads):
            return None
        names = (self._shard_name(f"{task:06}{shard:06}") for shard in itertools.count())
        return lambda folder: self.target / f"{folder}/{next(names)}".lstrip("/")

    def _shard_name(self, number: str) -> str:
        return f"part-{self.transaction.id}-{number}{SUFFIXES[self.options.compression]}"

    def _is_allowed(self) -> bool:
        is_taken = self.options.mode in (ERROR, IGNORE) and self.has_data()
        if is_taken and self.options.mode == ERROR:
            modes = '"overwrite" or "append"' if self._is_folder else '"overwrite"'
            raise PathExistsError(
                f"{self.target} already exists. Use mode = {modes}, or a new path."
            )
        return not is_taken

    def _is_repeated(self) -> bool:
        name, number = self.options.write_id or ("", 0)
        last = History(self.target).last_number(name) if name else None
        if is_repeated := last is not None and number <= last:
            warnings.warn(
                f'Nothing was written: {self.target} already has the appends of "{name}" up to '
                f"number {last}. For new rows, give `write_id` a higher number or another name.",
                TFRecordWarning,
                stacklevel=4,
            )
        return is_repeated

    def _is_routine(self, description: Description, partitions: set[str]) -> bool:
        is_plain_append = self.options.mode == APPEND and not is_partition_folder(self.target.name)
        return is_plain_append and History(self.target).is_routine(
            description, partitions, self.transaction.id
        )

    def _publish_file(self, shard: StagedShard, description: Description) -> None:
        name = self.target.name
        manifest = dump_manifest(Manifest(description, {name: shard.contents}))
        with self.transaction.turn():
            if self.is_wanted():
                replaces = [name] if self.options.mode == OVERWRITE and self.has_data() else []
                self.transaction.commit_in_place({name: shard.name}, replaces, manifest)

    def _publish_folder(
        self,
        shards: Sequence[StagedShard],
        description: Description,
        partitions: set[str],
        workers: Workers | None,
    ) -> bool:
        transaction = self.transaction
        digits, by_path = max(5, len(str(len(shards)))), {}
        for index, shard in enumerate(shards):
            name = shard.final_name or self._shard_name(f"{index:0{digits}}")
            by_path[f"{shard.folder}/{name}".lstrip("/")] = shard
        if len(by_path) != len(shards):
            raise AssertionError("Two tasks had the same number.")
        own_ids = dict([self.options.write_id] if self.options.write_id else [])
        manifest = Manifest(
            description, {path: one.contents for path, one in by_path.items()}, write_ids=own_ids
        )
        destination = partial(self._destination, partitions=partitions)
        if not self._is_allowed():
            return False

        def check_foreign_files() -> None:
            consistently(lambda snapshot: destination(snapshot).check_foreign_files(workers))

        # This can take long, so it comes before the draft where it is known to be needed.
        if not self._seemed_routine:
            check_foreign_files()
        transaction.announce(draft := dump_manifest(manifest))
        replaces: list[str] = []
        if not (self._seemed_routine and self._is_routine(description, partitions)):
            if self._seemed_routine:
                check_foreign_files()
            rivals = consistently(lambda snapshot: destination(snapshot).rivals(transaction))
            taken = clear_the_way(rivals, transaction.claim)
            if not self._is_allowed():
                return False

            def changes(snapshot: Snapshot) -> tuple[list[str], frozenset[str], dict[str, int]]:
                own = destination(snapshot)
                return *own.changes(description, taken, transaction.id), own.write_ids() | own_ids

            replaces, retires, write_ids = consistently(changes)
            if retires or write_ids != own_ids:
                draft = dump_manifest(replace(manifest, retires=retires, write_ids=write_ids))
        # Any other try at these rows has by now committed, been stopped, or will stop this one.
        if self._is_repeated():
            return False
        files = {path: shard.name for path, shard in by_path.items()}
        for path, shard in by_path.items():
            if shard.has_index:
                folder, slash, name = path.rpartition("/")
                files[folder + slash + index_name(name)] = shard.index_name
        transaction.commit(files, replaces, draft)
        return True

    def _destination(self, snapshot: Snapshot, partitions: set[str] | None = None) -> Destination:
        return Destination(snapshot, self.target, self.options, partitions or set())

    def _within_partition(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Readers take a column from its folder, so the rows must not say otherwise."""
        columns = enumerate(self.options.layout.columns)
        named = [(position, one) for position, one in columns if one.name in self._partition]
        for batch in batches:
            for position, column in named:
                texts = spelled(batch.column(position), column).unique().to_pylist()
                for text in set(texts) - {self._partition[column.name]}:
                    raise DataLossError(
                        f'Column "{column.name}" holds {text}, which would be read back as the '
                        f"value in the name of {self.target}. Write to the table's own folder, "
                        'with `partition_by` and mode = "overwrite_partitions" or "append".'
                    )
            yield batch

    def _mark_success(self) -> None:
        """Do this after the clean-up, which removes the mark of the write that was replaced."""
        if self.options.marks_success:
            self.transaction.abort()
            try:
                (self.target / SUCCESS_FILE).write_bytes(b"")
            except PathError as failure:
                warnings.warn(f"{failure} The rows are published.", TFRecordWarning, stacklevel=2)
