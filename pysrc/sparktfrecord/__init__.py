"""Move tables between Spark, Arrow and TensorFlow as TFRecord files."""

import importlib
from typing import TYPE_CHECKING, Any

# Before TensorFlow, if the caller allows: see `tfrecord.compression.check_zstd`.
import pyarrow  # noqa: F401

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import TFRecordError, TFRecordWarning

if TYPE_CHECKING:
    from sparktfrecord.batch_job import batch_predict
    from sparktfrecord.batch_rows import batches_predict, batches_rows
    from sparktfrecord.local.info import tfrecord_info, tfrecord_schema
    from sparktfrecord.local.read import read_tfrecord
    from sparktfrecord.local.write import write_tfrecord
    from sparktfrecord.predict.export import export_model
    from sparktfrecord.sitrep import tfrecord_sitrep
    from sparktfrecord.spark.batches import spark_batches
    from sparktfrecord.spark.packing import pack_environment
    from sparktfrecord.spark.pipelines import TFPredictor
    from sparktfrecord.spark.predict import spark_tf_predict
    from sparktfrecord.spark.read import spark_read_tfrecord
    from sparktfrecord.spark.register import spark_register_tfrecord
    from sparktfrecord.spark.streams import stream_write_tfrecord
    from sparktfrecord.spark.write import spark_write_tfrecord
    from sparktfrecord.stats import tfrecord_stats
    from sparktfrecord.training.batches import parquet_batches, tfrecord_batches
    from sparktfrecord.training.dataset import tfrecord_dataset, tfrecord_spec
    from sparktfrecord.training.keras_inputs import keras_inputs

# Imported on first use, so that nobody waits for Spark or TensorFlow without needing them.
_MODULES = {
    "TFPredictor": "spark.pipelines",
    "batch_predict": "batch_job",
    "batches_predict": "batch_rows",
    "batches_rows": "batch_rows",
    "export_model": "predict.export",
    "keras_inputs": "training.keras_inputs",
    "pack_environment": "spark.packing",
    "parquet_batches": "training.batches",
    "read_tfrecord": "local.read",
    "spark_batches": "spark.batches",
    "spark_read_tfrecord": "spark.read",
    "spark_register_tfrecord": "spark.register",
    "spark_tf_predict": "spark.predict",
    "spark_write_tfrecord": "spark.write",
    "stream_write_tfrecord": "spark.streams",
    "tfrecord_batches": "training.batches",
    "tfrecord_dataset": "training.dataset",
    "tfrecord_info": "local.info",
    "tfrecord_schema": "local.info",
    "tfrecord_sitrep": "sitrep",
    "tfrecord_spec": "training.dataset",
    "tfrecord_stats": "stats",
    "write_tfrecord": "local.write",
}

__all__ = [
    "TFPredictor",
    "TFRecordError",
    "TFRecordWarning",
    "batch_predict",
    "batches_predict",
    "batches_rows",
    "export_model",
    "keras_inputs",
    "pack_environment",
    "parquet_batches",
    "read_tfrecord",
    "spark_batches",
    "spark_read_tfrecord",
    "spark_register_tfrecord",
    "spark_tf_predict",
    "spark_write_tfrecord",
    "stream_write_tfrecord",
    "tfrecord_batches",
    "tfrecord_dataset",
    "tfrecord_info",
    "tfrecord_schema",
    "tfrecord_sitrep",
    "tfrecord_spec",
    "tfrecord_stats",
    "write_tfrecord",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Packing comes before connecting, when R may have no pyspark yet.
    if _MODULES[name].startswith("spark.") and name != "pack_environment":
        import_extra("pyspark", "spark")
    if _MODULES[name] == "training.dataset":
        import_extra("tensorflow", "tensorflow")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
