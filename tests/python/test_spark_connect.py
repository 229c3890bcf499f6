"""A Spark Connect session against a real local server."""

import importlib.metadata

import pytest

from oracle import run_python

SOURCE = """
    import socket, sys
    import sparktfrecord as st
    from pyspark.sql import SparkSession
    from models import scaling

    folder = sys.argv[1]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    binding = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    spark = SparkSession.builder.remote("local[2]").config(map=binding).getOrCreate()
    assert "connect" in type(spark).__module__

    st.spark_write_tfrecord(spark.range(4).selectExpr("float(id) AS x"), f"{folder}/data")
    table = st.spark_read_tfrecord(spark, f"{folder}/data", memory=True)
    scored = st.spark_tf_predict(table, scaling(f"{folder}/model", 2))
    (batch,) = st.spark_batches(scored, cache_dir=f"{folder}/cache", stack=True)
    print(sorted(batch.numpy().tolist()))
    assert not any(check.remedy for check in st.tfrecord_sitrep(spark).checks)
    try:
        st.spark_write_tfrecord(spark.sql("SELECT array(1, NULL) AS x"), f"{folder}/bad")
    except st.errors.DataLossError as error:
        print(str(error)[:21])
    spark.stop()
"""


def test_write_read_predict_and_batches_work(tmp_path):
    if int(importlib.metadata.version("pyspark")[0]) < 4:
        pytest.skip("pyspark 3.5 does not contain the Connect server")
    probe = run_python("import pyspark.sql.connect.session", check=False)
    if probe.returncode:
        pytest.skip("Connect's libraries are only in `make test-latest`'s environment")
    assert run_python(SOURCE, tmp_path).stdout.splitlines()[-2:] == [
        "[[0.0, 0.0], [1.0, 2.0], [2.0, 4.0], [3.0, 6.0]]",
        'Column "x" has a null',
    ]
