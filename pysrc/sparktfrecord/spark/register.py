"""`spark_register_tfrecord()`."""

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sparktfrecord.errors import SetupError
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.session import hadoop_settings, prepare
from sparktfrecord.spark.versions import release


def spark_register_tfrecord(spark: SparkSession) -> None:
    """Make `format("tfrecord")` and `format("tfrecords")` work in a Spark 4 session.

    They get the session's default file system and S3 settings as they are now.
    """
    if release(spark.version) < (4, 0):
        raise SetupError(
            f'format("tfrecord") needs Spark 4, not {spark.version}. '
            "Use spark_read_tfrecord() and spark_write_tfrecord()."
        )
    from sparktfrecord.spark.source import TFRecordSource

    with short_errors():
        prepare(spark)
        settings = hadoop_settings(spark)
        for name in ("tfrecord", "tfrecords"):
            members = {"format_name": name, "hadoop_settings": settings}
            try:
                spark.dataSource.register(type("BoundSource", (TFRecordSource,), members))
            except AnalysisException as error:
                # Spark 4.0 keeps a source that it found by itself, or a JVM connector's.
                if "DATA_SOURCE_ALREADY_EXISTS" not in str(error):
                    raise
