"""Folders whose files are not their rows: a log says which files count, and we cannot read it."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.threads import for_each

_ICEBERG_LOG = "metadata"
# For each log's folder: what it belongs to, and the format that Spark reads it with.
_LOGS = {
    "_delta_log": ("a Delta table", '"delta"'),
    ".hoodie": ("a Hudi table", '"hudi"'),
    _ICEBERG_LOG: ("an Iceberg table", '"iceberg"'),
    "_spark_metadata": ("a Spark stream's output", "that the stream writes"),
}


def refuse_logged_tables(
    folders: Iterable[Location], listings: Mapping[Location, Collection[str]]
) -> None:
    """Raise if any folder lies in such a table. `listings` has the folders already listed."""
    enclosing: dict[Location, None] = {}
    for folder in folders:
        while folder.path and folder not in enclosing:
            enclosing[folder] = None
            folder = folder.parent
    logs = [
        folder / name
        for folder in enclosing
        for name in _LOGS
        if name in listings.get(folder, _LOGS)
        # A quick first look, since every read looks into each folder above it.
        and (not folder.is_local or os.access(f"{folder.path}/{name}", os.F_OK))
        and (name != _ICEBERG_LOG or folder in listings or folder / "data" in enclosing)
    ]
    verdicts = for_each(_is_log, logs, all(log.is_local for log in logs))
    for log, is_log in zip(logs, verdicts, strict=True):
        if is_log:
            kind, spark_format = _LOGS[log.name]
            raise PathError(
                f"{log.parent} is {kind}, whose files can hold deleted and unfinished rows. Read "
                f"that folder in Spark with the format {spark_format}, and pass the table to "
                "spark_batches(), spark_write_tfrecord() or spark_tf_predict()."
            )


def _is_log(log: Location) -> bool:
    # Credentials may not reach the folders above the data.
    with contextlib.suppress(PathError):
        if log.name != _ICEBERG_LOG:
            return log.exists()
        return any(".metadata.json" in entry.base_name for entry in log.entries())
    return False
