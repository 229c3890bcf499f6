"""Hosts with disks of their own. With `write_locality="local"`, each keeps the shards it wrote."""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import choice
from sparktfrecord.errors import ArgumentError, PathError, TFRecordError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.schema.profile import Description, merge_profiles
from sparktfrecord.spark.failures import unshared_file
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.tfrecord.staging import Staged
from sparktfrecord.tfrecord.transaction import Transaction
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import OVERWRITE, OVERWRITE_PARTITIONS, WriteOptions
from sparktfrecord.threads import Workers

_OVERWRITES = (OVERWRITE, OVERWRITE_PARTITIONS)
_ROUNDS = 10
_LOOKING_TASKS = 4
# Each task holds its slot this long, so that the others land on other hosts.
_LINGER_SECONDS = 0.3


def is_on_hosts(write_locality: str) -> bool:
    return choice("write_locality", write_locality, ("distributed", "local")) == "local"


def on_local_disk(path: PathLike) -> Location:
    target = Resolver().one(path)
    if not target.is_local:
        raise ArgumentError(
            f'With write_locality = "local" the path must be on local disk, not {target}. '
            'For shared storage use write_locality = "distributed".'
        )
    return target


def require_shared(files: Iterable[Location], workers: SparkWorkers) -> None:
    """Refuse local files that executors lack, before Spark can pass over them as missing."""
    file = next((one for one in files if one.is_local and one.exists()), None)
    if file is None or workers.are_on_driver:
        return
    are_found = workers.map(Location.exists, [file] * min(workers.count, _LOOKING_TASKS))
    if not all(are_found) and file.exists():
        raise unshared_file(str(file))


class _HostTransaction(Transaction):
    """Hosts end their transactions by themselves, and a failure must reach all of them."""

    def __init__(self, target: Location, workers: SparkWorkers) -> None:
        super().__init__(target, is_folder=True)
        self._workers: SparkWorkers | None = workers
        self.is_one_host = workers.are_on_driver

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None}

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is not None and not self.is_one_host:
            with contextlib.suppress(TFRecordError):
                self.on_every_host(self.abort)
        super().__exit__(kind, error if self.is_one_host else None, trace)

    def on_every_host(self, function: Callable[[], Any]) -> list[Any]:
        assert self._workers is not None
        return self._workers.map(partial(_then_linger, function), range(self._workers.count))


class HostWrite(Write):
    """Commits as usual if the driver sees every shard. Otherwise each host commits its own."""

    transaction: _HostTransaction

    def __init__(self, target: Location, options: WriteOptions, workers: SparkWorkers) -> None:
        if options.write_id:
            raise ArgumentError(
                '`write_id` needs shared storage, and not write_locality = "local".'
            )
        super().__init__(target, options)
        self.transaction = _HostTransaction(target, workers)

    def stage(self, batches: Iterable[pa.RecordBatch], task: int | None = None) -> Staged:
        # Nothing is published until all tasks are done, so any data here is older.
        if not self.is_wanted():
            return Staged([], {}, is_skipped=True)
        self.transaction.staging.make_folder()
        return super().stage(batches, task)

    def publish_tasks(self, tasks: Sequence[Staged], workers: Workers | None = None) -> None:
        transaction = self.transaction
        if any(task.is_skipped for task in tasks):
            transaction.on_every_host(transaction.abort)
            return
        shards = [shard for task in tasks for shard in task.shards]
        publish = partial(self._publish_here, tasks, self.describe(tasks))
        if self.unseen(shards):
            waiting = {shard.name for shard in shards} - publish()
        else:
            super().publish_tasks(tasks)
            waiting = set()
            # Other hosts may still hold old shards that an overwrite must remove.
            if self.options.mode not in _OVERWRITES or transaction.is_one_host:
                return
        for _ in range(_ROUNDS):
            waiting = waiting.difference(*transaction.on_every_host(publish))
            if not waiting:
                return
        raise PathError(
            f"{len(waiting)} of {len(shards)} shards of {self.target} are on hosts that Spark no "
            "longer reaches, and the other hosts have published theirs. Write again with "
            'mode = "overwrite".'
        )

    def _publish_here(self, tasks: Sequence[Staged], whole: Description) -> set[str]:
        """Publish the shards on this host, and return their names."""
        transaction = self.transaction
        if transaction.has_committed or not self.target.exists():
            return set()
        try:
            # Of the tasks that land here, only one gets to make this folder.
            Path((transaction.staging / "publisher").path).mkdir(parents=True)
        except FileExistsError:
            return set()
        try:
            everywhere = [shard for task in tasks for shard in task.shards]
            unseen = set(self.unseen(everywhere))
            own = [task for task in tasks if task.shards and task.shards[0] not in unseen]
            shards = [shard for task in own for shard in task.shards]
            replaces_old = self.options.mode in _OVERWRITES and self.has_data()
            if (shards or replaces_old) and not transaction.has_committed:
                profiles = merge_profiles(task.profiles for task in own)
                records = sum(shard.contents.records for shard in shards)
                partitions = {shard.folder for shard in everywhere}
                self.publish(shards, Description(whole.layout, profiles, records), partitions)
            return {shard.name for shard in shards}
        finally:
            transaction.abort()


def _then_linger(function: Callable[[], Any], task: int) -> Any:
    result = function()
    time.sleep(_LINGER_SECONDS)
    return result
