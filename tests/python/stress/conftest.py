"""The stores and the cluster that faults are injected into, and the count of faults."""

import contextlib
import os
import sys
import uuid
from collections import Counter
from pathlib import Path

import pytest

from servers import loopback_server
from trial import PARTITIONS, STORES, Trial

HERE = Path(__file__).parent
survived = Counter()


@pytest.fixture(scope="session")
def s3_endpoint():
    with loopback_server(lambda port: [sys.executable, HERE / "s3_server.py", str(port)]) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def new_path(store, tmp_path, request):
    if store == "disk":
        return lambda: str(tmp_path / uuid.uuid4().hex)
    address = request.getfixturevalue("s3_endpoint").removeprefix("http://")
    query = f"endpoint_override={address}&scheme=http&region=us-east-1"
    return lambda: f"s3://key:secret@bucket/{uuid.uuid4().hex}?{query}"


@pytest.fixture
def trial(new_path, mode):
    return Trial(new_path(), mode)


@pytest.fixture
def count(store):
    """Call this once a fault has struck and every check has passed."""

    def add(fault, mode=""):
        kind = ", partitions" if mode == PARTITIONS else ", one file" if "one file" in mode else ""
        survived[fault + kind, store] += 1

    return add


@pytest.fixture(scope="session")
def standalone(spark_on, tmp_path_factory):
    """Two workers at addresses of their own, since Spark speculates only on another host."""
    if sys.platform != "linux":
        pytest.skip("only Linux answers at 127.0.0.2")
    folder = tmp_path_factory.mktemp("standalone")
    # By default the master gives up on an application after ten lost executors.
    options = {"env": os.environ | {"SPARK_MASTER_OPTS": "-Dspark.deploy.maxExecutorRetries=-1"}}

    def daemon(role, host, *arguments):
        program = Path(os.environ["SPARK_HOME"], "bin", "spark-class")
        command = [program, f"org.apache.spark.deploy.{role}", "-h", host, "--webui-port", "0"]
        return loopback_server(
            lambda port: [*command, "-p", str(port), *arguments], host, cwd=folder, **options
        )

    with contextlib.ExitStack() as stack:
        master = f"spark://127.0.0.1:{stack.enter_context(daemon('master.Master', '127.0.0.1'))}"
        for host in ("127.0.0.1", "127.0.0.2"):
            stack.enter_context(daemon("worker.Worker", host, "-c", "1", "-d", host, master))
        settings = {
            "spark.cores.max": "2",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.speculation": "true",
            "spark.speculation.minTaskRuntime": "2s",
            "spark.speculation.quantile": "0.7",
            "spark.sql.execution.arrow.maxRecordsPerBatch": "2500",
            "spark.submit.pyFiles": str(HERE / "faulty_tasks.py"),
        }
        yield spark_on(master, **settings)


def pytest_terminal_summary(terminalreporter):
    faults = dict.fromkeys(fault for fault, _ in survived)
    rows = [(fault, *(survived[fault, store] for store in STORES)) for fault in faults]
    totals = [sum(n for (_, one), n in survived.items() if one == store) for store in STORES]
    for row in [("Fault", *STORES), ["---"] * 3, *rows, ("All", *totals)] if rows else []:
        terminalreporter.write_line(f"| {' | '.join(map(str, row))} |")
