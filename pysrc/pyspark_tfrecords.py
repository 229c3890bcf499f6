"""Spark 4 finds `format("tfrecords")` by this module's name."""

from sparktfrecord.spark.source import TFRecordSource


class DefaultSource(TFRecordSource):
    format_name = "tfrecords"
