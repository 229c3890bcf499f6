"""Merging what tasks have seen of their columns, with little of it in memory at once."""

import hashlib
import pickle
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from sparktfrecord.codec.doubles import Rounding
from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.schema.profile import Profile
from sparktfrecord.tfrecord.staging import Staged
from sparktfrecord.threads import Workers, for_each

_MAX_SENT_BYTES = 3 << 10
_FILES_AT_ONCE, _FILES_IN_TASK = 32, 256


def put_aside(task: Staged, staging: Location) -> Staged:
    """Move a large summary to the staging folder."""
    content = pickle.dumps((task.profiles, task.rounding))
    if len(content) <= _MAX_SENT_BYTES:
        return task
    digest = hashlib.sha256(content).hexdigest()
    name = f"{digest}-{secrets.token_hex(6)}"
    (staging / name).write_bytes(content)
    return replace(task, profiles={}, rounding={}, summary_file=name)


def merged(tasks: Sequence[Staged], staging: Location, workers: Workers | None = None) -> Staged:
    """Return the profiles and the rounding of all tasks together. `workers` help with many."""
    if workers and len(tasks) > 2 * _FILES_IN_TASK and any(task.summary_file for task in tasks):
        bare = [replace(task, shards=[]) for task in tasks]
        groups = [bare[at : at + _FILES_IN_TASK] for at in range(0, len(bare), _FILES_IN_TASK)]
        tasks = workers.map(partial(merged, staging=staging), groups)
    whole = Staged([], {})
    for task in _loaded(tasks, staging):
        for name, profile in task.profiles.items():
            (whole.profiles.get(name) or whole.profiles.setdefault(name, Profile())).add(profile)
        for name, rounding in task.rounding.items():
            (whole.rounding.get(name) or whole.rounding.setdefault(name, Rounding())).add(rounding)
    return whole


def _loaded(tasks: Sequence[Staged], staging: Location) -> Iterator[Staged]:
    def load(task: Staged) -> Staged:
        if task.summary_file is None:
            return task
        content = (file := staging / task.summary_file).read_bytes()
        # Only what a task of ours is known to have written is unpickled.
        if hashlib.sha256(content).hexdigest() != task.summary_file.partition("-")[0]:
            raise PathError(f"{file} has changed since a task wrote it. Run the write again.")
        return Staged([], *pickle.loads(content))

    for first in range(0, len(tasks), _FILES_AT_ONCE):
        some = tasks[first : first + _FILES_AT_ONCE]
        yield from for_each(
            load, some, staging.is_local or not any(one.summary_file for one in some)
        )
