"""`spark_register_tfrecord()`."""

import json
import uuid
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sparktfrecord.errors import SetupError
from sparktfrecord.files.locations import private_folder
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import is_classic, session_address
from sparktfrecord.spark.log_filter import hide_replacement_warnings
from sparktfrecord.spark.session import planning_on_driver, prepare
from sparktfrecord.spark.settings import session_settings
from sparktfrecord.spark.versions import release


def spark_register_tfrecord(spark: SparkSession) -> None:
    """Make `format("tfrecord")` and `format("tfrecords")` work in a Spark 4 session.

    They then follow the session's settings; through Spark Connect, as those are now.
    """
    if release(spark.version) < (4, 0):
        raise SetupError(
            f'format("tfrecord") needs Spark 4, not {spark.version}. '
            "Use spark_read_tfrecord() and spark_write_tfrecord()."
        )
    from sparktfrecord.spark.source import TFRecordSource

    with short_errors():
        prepare(spark)
        hide_replacement_warnings(spark)
        bound: dict[str, Any] = {"registered_settings": session_settings(spark)}
        if is_classic(spark):
            # In a file, because Spark sends the source's class to the executors.
            address = private_folder() / f"{uuid.uuid4().hex}.json"
            address.write_text(json.dumps(session_address(spark)))
            bound["session_address"] = str(address)
        for name in ("tfrecord", "tfrecords"):
            members = bound | {"format_name": name}
            try:
                with planning_on_driver(spark):
                    spark.dataSource.register(type("BoundSource", (TFRecordSource,), members))
            except AnalysisException as error:
                # Spark 4.0 keeps a source that it found by itself, or a JVM connector's.
                if "DATA_SOURCE_ALREADY_EXISTS" not in str(error):
                    raise
