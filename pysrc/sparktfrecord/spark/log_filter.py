"""Keeping a harmless warning about our own format out of Spark's log."""

import contextlib

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

from sparktfrecord.spark.internals import is_classic, jvm
from sparktfrecord.spark.session import once_per_session

_LOGGER = "org.apache.spark.sql.execution.datasources.DataSourceManager"
_REPLACED = r"The data source tfrecords? replaced a \w+ registered data source\."
_LOG4J = "org.apache.logging.log4j"


def hide_replacement_warnings(spark: SparkSession) -> None:
    """Registering replaces the source that Spark finds by itself, and is meant to.

    Spark warns of that in each copy of the session, and a stream makes a copy for every batch.
    """
    if is_classic(spark):
        once_per_session(spark, "the log filter", _add_filter)


def _add_filter(spark: SparkSession) -> None:
    # A JVM that logs through another library keeps its warnings. py4j raises TypeError for a
    # class that is not there.
    with contextlib.suppress(Py4JError, TypeError):
        java = jvm(spark)
        results = getattr(java, f"{_LOG4J}.core.Filter$Result")
        denial = getattr(java, f"{_LOG4J}.core.filter.RegexFilter").createFilter(
            _REPLACED, None, False, results.DENY, results.NEUTRAL
        )
        # The filter joins the settings that the logger already uses. With settings of its own,
        # Spark's shells would show its messages of every level.
        getattr(java, f"{_LOG4J}.LogManager").getLogger(_LOGGER).get().addFilter(denial)
