"""`batches_rows()` and `batches_predict()`: the rows behind batches, in the data's own order."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import names, quoted
from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.binding import Inputs
from sparktfrecord.predict.matching import Matching
from sparktfrecord.predict.model import prepare_model
from sparktfrecord.predict.runtime import Runner
from sparktfrecord.sources.presentation import Presentation
from sparktfrecord.sources.source import Source
from sparktfrecord.training.loader import Loader
from sparktfrecord.training.streamed import in_order


def batches_rows(batches: Any, x: Any = None, *, columns: str | Iterable[str] | None = None) -> Any:
    """Return the rows of one side of a split, each once, whatever the shuffle, shard or sampling.

    Args:
        batches: Training or validation batches.
        x: A Spark table with the columns that the split went by. Its rows on that side are then
            returned, lazily, to evaluate on Spark.
        columns: The columns to give. By default, all that the batches' files have.

    Returns:
        A `pyarrow.Table` in memory, or with `x` a Spark DataFrame.
    """
    loader = _loader(batches)
    if x is not None:
        if not hasattr(x, "mapInArrow"):
            raise ArgumentError(f"`x` must be a Spark DataFrame, not {type(x).__name__}.")
        from sparktfrecord.spark.sides import rows_on_side

        return rows_on_side(x, loader.side, names("columns", columns))
    source = loader.side.data.select(names("columns", columns) or loader.side.data.schema.names)
    return _table(list(in_order(source, loader.side.selection.rows())), source)


def batches_predict(
    batches: Any,
    model: Any,
    *,
    columns: str | Iterable[str] | None = None,
    inputs: Inputs = None,
    op_libraries: str | Iterable[str] | None = None,
    prefix: str = "",
) -> pa.Table:
    """Score the rows of batches with their plan, and give each prediction beside its row.

    A model's own `predict()` gives shuffled batches' rows in an order that nothing else knows.

    Args:
        batches: Training, validation or test batches.
        model: Any model that `spark_tf_predict()` takes.
        columns: The columns to give beside the predictions. By default, all that the files have.
        inputs: Which of the plan's tensors fill which input, if their names do not tell.
        op_libraries: As for `spark_tf_predict()`.
        prefix: Put this before the names of the new columns.
    """
    loader, resolver = _loader(batches), Resolver()
    data = loader.side.data
    shown = list(data.schema.names if columns is None else names("columns", columns))
    source = data.select(list(dict.fromkeys(shown + loader.source.schema.names)))
    prepared = prepare_model(model, "serve", None, resolver, op_libraries)
    scorer = Matching(prepared, loader.plan, inputs, resolver).scorer(source.schema, None)
    added = [prefix + name for name in scorer.schema.names]
    if clashes := [name for name in added if name in shown]:
        raise SchemaError(f"The data already has {quoted(clashes)}. Give a `prefix`.")
    run, kept, scored = Runner(str(prepared.folder), prepared.signature), [], []
    with (
        data.naming_records(),
        closing(in_order(source, loader.side.selection.rows())) as all_batches,
    ):
        for batch in all_batches:
            kept.append(batch.select(shown))
            scored += [scorer.score(run, part) for part in source.completed_batches(iter([batch]))]
    own = _table(kept, source.select(shown)).columns
    new = [
        pa.chunked_array([part[at] for part in scored], one)
        for at, one in enumerate(scorer.schema.types)
    ]
    return pa.table(own + new, shown + added)


def _table(batches: list[pa.RecordBatch], source: Source) -> pa.Table:
    if source.shapes:  # Its samples are still the names of their files.
        return pa.Table.from_batches(batches) if batches else source.schema.empty_table()
    shown = Presentation(source)
    return pa.Table.from_batches(shown.of(iter(batches)), shown.schema)


def _loader(batches: Any) -> Loader:
    if not isinstance(loader := getattr(batches, "_loader", None), Loader):
        if isinstance(batches, tuple | list | Mapping):
            raise ArgumentError(
                "`batches` seems to hold both sides of a split. Give the training batches or the "
                "validation batches."
            )
        raise ArgumentError(
            f"`batches` must come straight from a batch function, not be {type(batches).__name__}. "
            "If they were mapped or prefetched, give the original."
        )
    return loader
