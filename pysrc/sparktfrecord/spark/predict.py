"""`spark_tf_predict()`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from sparktfrecord.arguments import count, quoted
from sparktfrecord.codec.batches import filled, joined
from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.predict.binding import Inputs
from sparktfrecord.predict.matching import Matching
from sparktfrecord.predict.model import prepare_model
from sparktfrecord.predict.scorer import Scorer
from sparktfrecord.schema.spark_types import lenient_schema_from_spark, schema_to_spark
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import arrow_function, has_arrow_functions
from sparktfrecord.spark.jobs import after_task
from sparktfrecord.spark.models import ShippedModel, ship
from sparktfrecord.spark.session import backquoted
from sparktfrecord.spark.settings import spark_resolver
from sparktfrecord.spark.versions import release

_RESULT = "sparktfrecord_predictions"
# Spark's batches of narrow rows are small, and each has a fixed cost for each column.
_JOINED_BYTES = 2 << 20


def spark_tf_predict(
    x: DataFrame,
    model: Any,
    inputs: Inputs = None,
    *,
    plan: Any = None,
    signature_name: str | None = None,
    tags: str | Iterable[str] = "serve",
    batch_size: int | None = None,
    op_libraries: str | Iterable[str] | None = None,
    prefix: str = "",
) -> DataFrame:
    """Add a column for each output of a model to a Spark table, lazily.

    A row with a null where the model needs a value gets null predictions. An output of shape
    [batch, 1] is a number; a larger one is an array. With a plan whose label has levels, the
    table also gains `predicted_label`, and a `probability_<level>` for each.

    Args:
        x: A Spark DataFrame.
        model: A SavedModel's folder, a folder of numbered versions (the highest is used), a
            ".keras" file, or a Keras model.
        inputs: By default, inputs take the columns of their names. For a model with one input,
            the columns that fill it, in order. Otherwise a dict from inputs to their columns.
            An input that takes serialized Examples gets them encoded from the columns.
            With a plan, these are the names of its tensors.
        plan: Prepare the rows as in training: the batches, their plan, or its file. By default
            the plan that `export_model()` stored, if any. False scores the columns as they are.
        signature_name: By default the model's only signature, or "serving_default".
        tags: The tags of the SavedModel's graph.
        batch_size: The most rows in one call of the model. By default it suits their size and
            the model's width.
        op_libraries: The modules or shared libraries that the model's custom operations need,
            such as "tensorflow_text". Executors must have them too.
        prefix: Put this before the names of the new columns.
    """
    if not hasattr(x, "mapInArrow"):
        raise ArgumentError(f"`x` must be a Spark DataFrame, not {type(x).__name__}.")
    batch_size = None if batch_size is None else count("batch_size", batch_size)
    with short_errors():
        spark = x.sparkSession
        resolver = spark_resolver(spark)
        prepared = prepare_model(model, tags, signature_name, resolver, op_libraries)
        schema = lenient_schema_from_spark(x.schema.jsonValue())
        scorer = Matching(prepared, plan, inputs, resolver).scorer(schema, batch_size)
        added = [prefix + name for name in scorer.schema.names]
        taken = {name.lower() for name in x.columns}
        if clashes := [name for name in added if name.lower() in taken]:
            raise SchemaError(f"The table already has {quoted(clashes)}. Give a `prefix`.")
        attach = _by_function if _takes_function(x) else _by_mapping
        return attach(x, scorer, ship(spark, prepared), added)


def _takes_function(x: DataFrame) -> bool:
    """After 4.1, Spark fails to run a column function on a Parquet scan that has an ML vector."""
    has_vectors = '"type":"udt"' in x.schema.json()
    return has_arrow_functions() and not (has_vectors and release(x.sparkSession.version) > (4, 1))


def scoring_function(
    scorer_for: Callable[[pa.Schema], Scorer],
    columns: list[str],
    results: pa.Schema,
    model: ShippedModel,
) -> Any:
    """Make a Spark function of `columns` that gives a struct."""

    def predict(calls: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
        run, scorer = model.runner(), None
        batches = (
            pa.record_batch(list(arrays) if isinstance(arrays, tuple) else [arrays], columns)
            for arrays in calls
        )
        for batch in chain.from_iterable(map(joined, filled(batches, _JOINED_BYTES))):
            scorer = scorer or scorer_for(batch.schema)
            yield pa.StructArray.from_arrays(scorer.score(run, batch), fields=list(results))
        after_task()

    return arrow_function(predict, StructType.fromJson(schema_to_spark(results)), is_iterator=True)


def _by_function(x: DataFrame, scorer: Scorer, model: ShippedModel, added: list[str]) -> DataFrame:
    """From Spark 4.1 only the model's own columns need to travel to Python."""
    udf = scoring_function(lambda _: scorer, scorer.columns, scorer.schema, model)
    scored = x.select("*", udf(*map(backquoted, scorer.columns)).alias(_RESULT))
    results = [
        scored[_RESULT][name].alias(new)
        for name, new in zip(scorer.schema.names, added, strict=True)
    ]
    return scored.select("*", *results).drop(_RESULT)


def _by_mapping(x: DataFrame, scorer: Scorer, model: ShippedModel, added: list[str]) -> DataFrame:
    numbered = x.toDF(*(f"c{position}" for position in range(len(x.columns))))
    positions = list(map(x.columns.index, scorer.columns))
    results = pa.schema(zip(added, scorer.schema.types, strict=True))
    schema = StructType(x.schema.fields + StructType.fromJson(schema_to_spark(results)).fields)
    return numbered.mapInArrow(
        partial(_with_predictions, scorer, model, positions, schema.names), schema
    )


def _with_predictions(
    scorer: Scorer,
    model: ShippedModel,
    positions: list[int],
    names: list[str],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    run = model.runner()
    for batch in batches:
        outputs = scorer.score(run, batch.select(positions).rename_columns(scorer.columns))
        yield pa.record_batch(batch.columns + outputs, names)
    after_task()
