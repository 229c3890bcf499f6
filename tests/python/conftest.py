import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparktfrecord  # noqa: F401 (before TensorFlow)
from servers import loopback_server

# Set before any client exists, so that none asks a cloud's metadata address.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "GCE_METADATA_HOST": "127.0.0.1:9",
    "GCE_METADATA_IP": "127.0.0.1:9",
    "NO_GCE_CHECK": "true",
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": "http://127.0.0.1:9",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "AWS_ACCESS_KEY_ID": "environment-key",
    "AWS_SECRET_ACCESS_KEY": "environment-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SCALA_VERSION": "2.13",
    # Tests' jobs are too short to repay Java's optimizing compiler.
    "SPARK_SUBMIT_OPTS": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
}

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def no_earlier_batches():
    """Later batches and live models are compared with those that the process has made."""
    from sparktfrecord.features import history, levels

    history.made.clear()
    levels._found.clear()


@pytest.fixture
def interop():
    folder = ROOT.parent / "shared" / "interop"
    if not folder.is_dir():
        pytest.skip("files written by other tools are not at ../shared/interop")
    return folder


@pytest.fixture(scope="session")
def spark_on(tmp_path_factory):
    """Return a function that gives a session on a master. A JVM holds one at a time."""
    from pyspark.sql import SparkSession

    running = {}

    def session(master, **settings):
        key = (master, *settings.items())
        if key not in running:
            for other in running.values():
                other.stop()
            running.clear()
            builder = SparkSession.builder.master(master).config(
                map={
                    "spark.ui.enabled": "false",
                    "spark.ui.showConsoleProgress": "false",
                    "spark.sql.shuffle.partitions": "2",
                    "spark.sql.session.timeZone": "UTC",
                    "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
                }
                | settings
            )
            running[key] = builder.getOrCreate()
            context = running[key].sparkContext
            context.setLogLevel("OFF")
            # The session that starts the JVM leaves its settings there, for all later ones.
            for name in settings:
                context._jvm.System.clearProperty(name)
        return running[key]

    yield session
    for spark in running.values():
        spark.stop()


@pytest.fixture
def spark(spark_on):
    return spark_on("local[2,2]")


@pytest.fixture
def cluster(spark_on):
    """Two executor processes that have the third-party libraries but not this package."""
    return spark_on(
        "local-cluster[2,1,1536]",
        **{"spark.executor.memory": "1g", "spark.pyspark.python": str(ROOT / "tests/python/bare")},
    )


@pytest.fixture(scope="session")
def s3_endpoint():
    """A real S3 server on loopback, with the bucket "bucket"."""
    from pyarrow import fs

    def command(port):
        return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]

    with loopback_server(command) as port:
        endpoint = f"http://127.0.0.1:{port}"
        fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("bucket")
        yield endpoint


@pytest.fixture(params=["tfrecord", "parquet"])
def batches_of(request, tmp_path):
    """Store a table, in files of `rows_per_file`, and return a function that opens it."""
    from sparktfrecord import parquet_batches, tfrecord_batches, write_tfrecord

    folders = (tmp_path / str(index) for index in range(100))

    def store(columns, rows_per_file=10**9):
        table, folder = pa.table(columns), next(folders)
        if request.param == "tfrecord":
            write_tfrecord(table, folder, max_records_per_file=rows_per_file)
            return lambda *given, **options: tfrecord_batches(folder, *given, **options)
        folder.mkdir()
        for start in range(0, max(1, table.num_rows), rows_per_file):
            pq.write_table(table.slice(start, rows_per_file), folder / f"{start:09}.parquet")
        return lambda *given, **options: parquet_batches(folder, *given, **options)

    return store
