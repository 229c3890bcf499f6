"""Real servers on loopback, for the length of a test."""

import contextlib
import socket
import subprocess
import time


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
