"""Keeping a source's chosen columns on a local disk, as indexed shards."""

import contextlib
import hashlib
import shutil
import tempfile
import time
from pathlib import Path

from sparktfrecord.errors import ArgumentError, PathError, RecordError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.schema.layout import EXAMPLE
from sparktfrecord.sources.opening import open_tfrecord
from sparktfrecord.sources.source import Source
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import write_options
from sparktfrecord.training.streamed import in_order

_ABANDONED_SECONDS = 24 * 3600
_DRAFT = "draft"


def cached(source: Source, paths: object, cache_dir: PathLike) -> Source:
    """Return the same rows in the same order, from a copy that is made if it is not there.

    A copy's name has a digest of its files' versions, so none can be stale.
    """
    root = Resolver().one(cache_dir, for_writing=True)
    if not root.is_local:
        raise ArgumentError(f"`cache_dir` must be on a local disk, not {root}.")
    columns = source.for_tensors().description.layout.columns
    data = _digest(
        (paths, source.schema.to_string(), [one.exact for one in columns], source.shapes)
    )
    folder = root / f"sparktfrecord-{data}-{_digest(source.versions())}"
    if folder.exists():
        with contextlib.suppress(PathError, RecordError):
            return _opened(folder, source)
        folder.delete(is_folder=True)
    root.make_folder()
    with root.explained("write"):
        # Only its owner can read a temporary folder.
        draft = Path(tempfile.mkdtemp(prefix=f"sparktfrecord-{data}-{_DRAFT}", dir=root.path))
        try:
            _write(source, root / draft.name, {one.name for one in columns if one.exact})
            # Of several workers that make the same copy, the first wins.
            with contextlib.suppress(OSError):
                draft.rename(folder.path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        for other in Path(root.path).glob(f"sparktfrecord-{data}-*"):
            with contextlib.suppress(FileNotFoundError):
                is_in_use = (
                    _DRAFT in other.name
                    and time.time() - other.stat().st_mtime < _ABANDONED_SECONDS
                )
                if other.name != folder.name and not is_in_use:
                    shutil.rmtree(other, ignore_errors=True)
    return _opened(folder, source)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def _opened(folder: Location, source: Source) -> Source:
    return open_tfrecord(folder.path).prepared(source.schema.names, {})


def _write(source: Source, folder: Location, exact: set[str]) -> None:
    options = write_options(
        source.schema,
        record_type=EXAMPLE,
        mode=None,
        compression=None,
        partition_by=None,
        max_records_per_file=None,
        doubles={name: "exact" if name in exact else "round" for name in source.schema.names},
        vectors="sparse",
        unsigned="bits"
        if any(one.as_bits for one in source.description.layout.columns)
        else "check",
    )
    write = Write(folder, options)
    with write.transaction, contextlib.closing(in_order(source)) as batches:
        write.publish_tasks([write.stage(source.completed_batches(batches), task=0)])
