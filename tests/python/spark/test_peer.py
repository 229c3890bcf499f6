"""Each side reads what the other wrote, on the cases of spark-tfrecord's own suites."""

import os

import pytest

from oracle import run_python

SOURCE = """
    import sys
    from pyspark.sql import SparkSession
    from sparktfrecord import spark_read_tfrecord, spark_write_tfrecord

    jar, folder = sys.argv[1:]
    spark = SparkSession.builder.master("local[2]").config("spark.jars", jar).getOrCreate()
    flat = '''int(id) AS i, id * 10000000000 AS l, float(id) / 2 AS d, float(id) AS f, 'é' AS s,
        IF(id = 1, NULL, id) AS maybe, array(1, 2) AS ai, array(id, -1) AS al,
        array(0.5F, 1F) AS af, array(0.5D, 2D) AS ad, array('a', '') AS at, X'FF00' AS b'''
    nested = "id, array(array(1F, 2F), array(3F)) AS f, array(array('a'), array('b', 'c')) AS s"
    cases = [
        ("Example", flat, [], None),
        ("Example", flat, ["i"], "org.apache.hadoop.io.compress.GzipCodec"),
        ("Example", flat, [], "org.apache.hadoop.io.compress.DefaultCodec"),
        ("SequenceExample", nested, [], None),
        ("ByteArray", "X'FF00FE' AS byteArray", [], None),
    ]
    for index, (kind, columns, keys, codec) in enumerate(cases):
        table = spark.sql(f"SELECT {columns} FROM range(3)")
        theirs, ours = f"{folder}/theirs{index}", f"{folder}/ours{index}"
        peer = "com.linkedin.spark.datasources.tfrecord.DefaultSource"
        options = {"recordType": kind} | ({"codec": codec} if codec else {})
        table.write.format(peer).options(**options).partitionBy(keys).save(theirs)
        spark_write_tfrecord(table, ours, kind, partition_by=keys, compression=codec)
        for found in (
            spark_read_tfrecord(spark, theirs, table.schema, kind),
            spark_read_tfrecord(spark, theirs, record_type=kind),
            spark.read.format(peer).option("recordType", kind).schema(table.schema).load(ours),
        ):
            assert sorted(found.select(table.columns).collect()) == table.collect(), index
    print("cases:", len(cases))
"""


def test_each_side_reads_what_the_other_wrote(tmp_path):
    if not (jar := os.environ.get("SPARK_TFRECORD_JAR")):
        pytest.skip("SPARK_TFRECORD_JAR does not name spark-tfrecord's JAR")
    assert "cases: 5" in run_python(SOURCE, jar, tmp_path).stdout
