import os
import sys
from pathlib import Path

import pytest

import sparktfrecord  # noqa: F401 (before TensorFlow)
from servers import loopback_server

# Set before any S3 client exists, so that none asks the cloud's metadata address.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "environment-key",
    "AWS_SECRET_ACCESS_KEY": "environment-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SCALA_VERSION": "2.13",
}

ROOT = Path(__file__).resolve().parents[2]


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
            running[key].sparkContext.setLogLevel("OFF")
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
