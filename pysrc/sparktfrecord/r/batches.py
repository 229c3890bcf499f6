"""The batch functions in two steps, so that R can choose columns with tidyselect in between."""

from typing import Any

from sparktfrecord.batch_rows import batches_predict, batches_rows
from sparktfrecord.r.to_r import Node, table_node
from sparktfrecord.training.assembly import batches
from sparktfrecord.training.batches import parquet_files, tfrecord_files
from sparktfrecord.training.options import options_of

tfrecord_source, parquet_source = tfrecord_files, parquet_files


def rows(*arguments: Any, **options: Any) -> Node:
    return table_node(batches_rows(*arguments, **options))


def predictions(*arguments: Any, **options: Any) -> Node:
    return table_node(batches_predict(*arguments, **options))


def spark_source(*arguments: Any) -> Any:
    from sparktfrecord.spark.batches import SparkTable

    return SparkTable(*arguments)


def make(source: Any, options: dict[str, Any]) -> Any:
    return batches(source, options_of(options))
