"""The batch functions in two steps, so that R can choose columns with tidyselect in between."""

from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.sources.sample_files import open_parquet_input
from sparktfrecord.sources.tfrecord import open_tfrecord

import_extra("tensorflow", "tensorflow")

from sparktfrecord.training.batches import batches  # noqa: E402
from sparktfrecord.training.options import options_of  # noqa: E402

tfrecord_source, parquet_source = open_tfrecord, open_parquet_input


def spark_source(*arguments: Any) -> Any:
    from sparktfrecord.spark.batches import SparkTable

    return SparkTable(*arguments)


def make(source: Any, options: dict[str, Any]) -> Any:
    return batches(source, options_of(options))
