"""Real servers on loopback, for the length of a test."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path


@contextlib.contextmanager
def loopback_server(command_for_port, host="127.0.0.1", **options):
    with socket.socket() as probe:
        probe.bind((host, 0))
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(command_for_port(port), **quiet, **options)
    try:
        deadline = time.monotonic() + 90
        while not _is_listening(host, port):
            assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
            time.sleep(0.1)
        yield port
    finally:
        server.terminate()
        server.wait(60)


def _is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def connect_server(folder, environment, settings=None):
    def command(port):
        own = {
            "spark.ui.enabled": "false",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": port,
        }
        pairs = (own | (settings or {})).items()
        return [
            Path(os.environ["SPARK_HOME"], "bin", "spark-submit"),
            *(part for name, value in pairs for part in ("--conf", f"{name}={value}")),
            *("--master", "local[2]"),
            *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        ]

    return loopback_server(command, cwd=folder, env=environment)
