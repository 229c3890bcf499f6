"""`tfrecord_stats()`."""

import os
import sys
from collections.abc import Iterable
from functools import reduce
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import names, require_known
from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.statistics import Stats
from sparktfrecord.features.summaries import Summary
from sparktfrecord.files.splits import threads_for
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.progress import progress_bar
from sparktfrecord.schema.layout import layout_for
from sparktfrecord.sources.conditions import Condition
from sparktfrecord.sources.memory import as_batches
from sparktfrecord.sources.opening import Reading, open_files
from sparktfrecord.sources.source import Batches, Source


def tfrecord_stats(
    x: Any,
    file: PathLike | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    compare_to: Any = None,
    filter: Any = None,
    split: str | Iterable[str] | None = None,
    schema: Any = None,
    on_error: str = "stop",
    progress: bool | None = None,
    filesystem: Any = None,
) -> Stats:
    """Sum up each feature of a data set, in one pass and in bounded memory.

    For a feature with over 1,000 distinct values, the quantiles, the histogram and the counts of
    values are approximate. Its other figures are not.

    Args:
        x: TFRecord, Parquet, CSV or JSON Lines files; a Spark table, which is summed up on its
            executors; or any table that `write_tfrecord()` takes.
        file: Where to save the result too, as TensorFlow Metadata statistics: as text, or in
            binary if the name ends in ".pb".
        columns: The columns to look at. By default, all.
        compare_to: An earlier result, or anything that `x` can be. The table then has each
            feature's `drift` from it, from 0 to 1.
        filter, split, schema, on_error, filesystem: As in `read_tfrecord()`, for `compare_to` too.
            Only `filter` applies to a table that is not in files.
        progress: Show a bar for a long job. By default, on a terminal only.

    Returns:
        An object that prints as a report, with `rows`, and a `table` with a row for each feature.
    """
    reading = (
        Reading(
            schema,
            None,
            names("columns", columns) or None,
            on_error,
            filter,
            split,
            filesystem=filesystem,
        ),
        progress,
    )
    target = None if file is None else Resolver().one(file)
    summary = _summary(x, *reading)
    if target is not None:
        from sparktfrecord.features.statistics_metadata import to_statistics
        from sparktfrecord.schema.metadata import dump_metadata, is_text_name

        target.write_bytes(dump_metadata(to_statistics(summary), is_text_name(target.name)))
    if isinstance(compare_to, Stats):
        return Stats(summary, compare_to.summary)
    return Stats(summary, None if compare_to is None else _summary(compare_to, *reading))


def _summary(x: Any, reading: Reading, progress: bool | None) -> Summary:
    first, columns = x[0] if isinstance(x, list | tuple) and x else x, reading.chosen or ()
    if isinstance(first, str | os.PathLike):
        return _of_source(open_files(x, reading, None), progress)
    if reading.schema is not None or reading.split is not None or reading.skips_damage:
        raise ArgumentError("`schema`, `split` and `on_error` apply only when reading files.")
    if hasattr(x, "mapInArrow"):
        from sparktfrecord.spark.sides import holds
        from sparktfrecord.spark.summaries import summarise_table

        table = x if reading.filter is None else x.where(holds(reading.filter))
        return summarise_table(table, columns, progress)
    stored, batches, _ = as_batches(x)
    if reading.filter is not None:
        condition = Condition("filter", reading.filter, stored)
        batches = (batch.filter(condition.holds(batch)) for batch in batches)
    require_known("columns", columns, stored.names)
    chosen = pa.schema(map(stored.field, columns)) if columns else stored
    summary = Summary(layout_for(chosen).columns)
    selected = (batch.select(columns) if columns else batch for batch in batches)
    return summary.add_batches(selected, pa.cpu_count())


def _of_source(source: Source, progress: bool | None) -> Summary:
    """Each thread gets one task, so that there are no more summaries than threads."""
    workers, columns = threads_for(source.splits), source.description.layout.columns

    def counted(batches: Batches) -> Batches:
        for batch in batches:
            workers.stop_if_abandoned()
            bar.update(batch.num_rows)
            yield batch

    with progress_bar("Summing up", "rows", source.rows or None, progress) as bar:
        parts = source.map_tasks(
            lambda batches: Summary(columns).add_batches(counted(batches)), workers, sys.maxsize
        )
    return reduce(Summary.add, parts, Summary(columns))
