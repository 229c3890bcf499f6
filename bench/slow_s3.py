"""Clicks on MinIO with 20 ms of delay, against spark-tfrecord through hadoop-aws.

Needs `tools/install-stores` and `tools/install-hadoop`.
"""

import contextlib
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import workloads
from peers import CONNECTOR, consume, spark_session
from sparktfrecord import spark_read_tfrecord, spark_write_tfrecord
from sparktfrecord.files.uris import Resolver
from timing import CACHE, SCALE, compare, remove

HERE = Path(__file__).parent
sys.path += [str(HERE.parent / "tests/python"), str(HERE.parent / "tests/python/clusters")]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# The committer that Hadoop recommends for S3, which copies nothing.
MAGIC_COMMITTER = {
    "fs.s3a.committer.name": "magic",
    "spark.sql.sources.commitProtocolClass": (
        "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol"
    ),
}


@contextlib.contextmanager
def slow_server():
    """Yield the server, and the folder in which it keeps what has been deleted."""
    from servers import loopback_server
    from store_servers import minio

    # A real store has disks and cores of its own, so this one keeps to memory and computes no MD5.
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        minio(Path(folder), "--no-compat") as server,
        loopback_server(
            lambda port: [sys.executable, HERE / "delay.py", str(port), str(server.port)]
        ) as port,
    ):
        yield server.at(port), Path(folder, "data/.minio.sys/tmp/.trash")


def main(server, trash):
    jars = f"{os.environ['CONDA_PREFIX']}-hadoop/aws/*"
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"--driver-class-path '{jars}' pyspark-shell"
    spark, has_connector = spark_session()
    settings = server.settings | {"fs.s3a.endpoint.region": "us-east-1"}
    for name, value in settings.items():
        spark.conf.set(name, value)
    table = spark.read.parquet(str(workloads.parquet_folder(CACHE, "clicks", SCALE)))
    ours, theirs = f"{server.root}/ours", f"{server.root}/theirs"

    def against_connector(label, job, peer, before=lambda: None):
        compare(label, "spark-tfrecord", job, peer if has_connector else None, "3x", before)

    def clear():
        for path in (ours, theirs):
            Resolver(server.settings).one(path).delete(is_folder=True)
        for deleted in trash.iterdir():
            remove(deleted)

    write = partial(spark_write_tfrecord, table, ours)
    for committer, options in {"default": {}, "magic": MAGIC_COMMITTER}.items():
        for name, value in options.items():
            spark.conf.set(name, value)
        label = f"Write clicks to S3, peer with the {committer} committer"
        against_connector(label, write, lambda: table.write.format(CONNECTOR).save(theirs), clear)
    if has_connector:
        write()
    against_connector(
        "Read clicks from S3, schema given to the peer",
        lambda: consume(spark_read_tfrecord(spark, ours)),
        lambda: consume(spark.read.format(CONNECTOR).schema(table.schema).load(theirs)),
    )


if __name__ == "__main__":
    with slow_server() as started:
        main(*started)
