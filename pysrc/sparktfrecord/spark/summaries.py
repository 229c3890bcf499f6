"""Summing up a Spark table's features on its executors."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

from sparktfrecord.arguments import require_known
from sparktfrecord.features.summaries import Summary
from sparktfrecord.schema.layout import layout_for
from sparktfrecord.schema.spark_types import schema_from_spark
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.session import backquoted
from sparktfrecord.spark.write import tuned_hand_off


def summarise_table(table: DataFrame, columns: Sequence[str], progress: bool | None) -> Summary:
    with short_errors():
        require_known("columns", columns, table.columns)
        table = table.select(*map(backquoted, columns)) if columns else table
        chosen = layout_for(schema_from_spark(table.schema.jsonValue())).columns

        def summarise(batches: Iterator[pa.RecordBatch]) -> Summary:
            return Summary(chosen).add_batches(batches)

        numbered = table.toDF(*(f"c{position}" for position in range(len(chosen))))
        workers = SparkWorkers(table.sparkSession, "Summing up", progress)
        return workers.reduce(tuned_hand_off(numbered), summarise, Summary.add) or Summary(chosen)
