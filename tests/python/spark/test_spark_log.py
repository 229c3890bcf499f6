"""What we add to Spark's log, in a JVM of its own that logs at the default level."""

import pyspark
import pytest

from oracle import run_python


@pytest.mark.slow
@pytest.mark.skipif(pyspark.__version__ < "4", reason="Python data sources came with Spark 4")
def test_registering_the_format_is_quiet_and_hides_no_other_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = run_python(
        """
        from pyspark.sql import SparkSession
        from pyspark.sql.datasource import DataSource
        from sparktfrecord import spark_register_tfrecord

        class Other(DataSource):
            pass

        spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False)
        spark = spark.getOrCreate()
        for _ in range(2):
            spark_register_tfrecord(spark)
            spark.dataSource.register(Other)
        """
    ).stderr
    (line,) = [line for line in log.splitlines() if "DataSourceManager" in line]
    assert "The data source Other replaced" in line
