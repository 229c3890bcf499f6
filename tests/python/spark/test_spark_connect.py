"""A Spark Connect session against a real local server."""

import os

import pytest

from oracle import run_python
from servers import connect_server

SOURCE = """
    import sys
    import sparktfrecord as st
    from pyspark.sql import SparkSession
    from models import scaling

    folder, port = sys.argv[1:]
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
    assert "connect" in type(spark).__module__

    st.spark_write_tfrecord(spark.range(4).selectExpr("float(id) AS x"), f"{folder}/data")
    table = st.spark_read_tfrecord(spark, f"{folder}/data", memory=True)
    scored = st.spark_tf_predict(table, scaling(f"{folder}/model", 2))
    (batch,) = st.spark_batches(scored, cache_dir=f"{folder}/cache", stack=True)
    print(sorted(batch.numpy().tolist()))
    assert not any(check.remedy for check in st.tfrecord_sitrep(spark, quiet=True).checks)
    st.write_tfrecord({"x": [1, 2], "day": [0, 1]}, f"{folder}/days", partition_by="day")
    assert st.spark_read_tfrecord(spark, f"{folder}/days").where("day = 1").head().x == 2
    spark.range(3).write.parquet(f"{folder}/in")
    stream = spark.readStream.schema("id long").parquet(f"{folder}/in")
    paths = f"{folder}/stream", f"{folder}/progress"
    try:
        st.stream_write_tfrecord(stream, *paths, trigger={"availableNow": True}).awaitTermination()
        print(len(st.read_tfrecord(paths[0])), "rows streamed")
    except st.errors.SetupError as error:
        print(str(error)[:25])
    try:
        st.spark_write_tfrecord(spark.sql("SELECT array(1, NULL) AS x"), f"{folder}/bad")
    except st.errors.DataLossError as error:
        print(str(error)[:21])
    spark.stop()
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_installed", [False, True])
def test_write_read_predict_and_batches_work(is_installed, tmp_path):
    # With no PYTHONPATH, the server's Python lacks this package.
    environment = os.environ | ({} if is_installed else {"PYTHONPATH": ""})
    with connect_server(tmp_path, environment) as port:
        output = run_python(SOURCE, tmp_path, port, timeout=150).stdout
    assert output.splitlines()[-3:] == [
        "[[0.0, 0.0], [1.0, 2.0], [2.0, 4.0], [3.0, 6.0]]",
        "3 rows streamed" if is_installed else "Spark Connect cannot send",
        'Column "x" has a null',
    ]
