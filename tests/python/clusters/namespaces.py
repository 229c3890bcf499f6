"""Hosts on one machine: each has its own network, and its own disk at a path that all have."""

import contextlib
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from drivers import end

# No route leads here from the machine's own network, or out of here.
_SUBNET = "10.0.0"
_START_SECONDS = 90


@dataclass(frozen=True)
class Host:
    address: str
    # The process that holds the namespaces.
    pid: int
    # Where the tests see what the host has at the common path.
    disk: Path

    @property
    def enter(self):
        """The start of a command that runs on this host."""
        return ["nsenter", "--target", str(self.pid), "--net", "--mount", "--"]

    def run(self, *command):
        subprocess.run([*self.enter, *map(str, command)], check=True, timeout=_START_SECONDS)

    @contextlib.contextmanager
    def server(self, command, port, log, environment):
        with log.open("w") as output:
            process = psutil.Popen(
                [*self.enter, *map(str, command)],
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while port and not self._listens(port):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                end([*process.children(recursive=True), process])
            process.wait()

    def _listens(self, port):
        tables = "".join(Path(f"/proc/{self.pid}/net/{one}").read_text() for one in ("tcp", "tcp6"))
        sockets = map(str.split, tables.splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in sockets)


@contextlib.contextmanager
def hosts(folder, count):
    """Yield hosts on one network. The first has `folder / "disk"`, and the others hide it."""
    if missing := [tool for tool in ("ip", "unshare", "nsenter") if not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("making namespaces needs root")
    common = folder / "disk"
    disks = [common, *(folder / f"disk-{number}" for number in range(1, count))]
    with contextlib.ExitStack() as stack:
        made = [
            Host(f"{_SUBNET}.{number + 1}", stack.enter_context(_namespaces()), disk)
            for number, disk in enumerate(disks)
        ]
        first = made[0]
        first.run("ip", "link", "add", "eth0", "type", "bridge")
        for number, host in enumerate(made):
            (host.disk / "tmp").mkdir(parents=True)
            if host is not first:
                link, peer = f"link{number}", ("peer", "name", "eth0", "netns", host.pid)
                first.run("ip", "link", "add", link, "type", "veth", *peer)
                first.run("ip", "link", "set", link, "master", "eth0", "up")
                host.run("mount", "--bind", host.disk, common)
            host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                host.run("ip", "link", "set", device, "up")
        yield made


@contextlib.contextmanager
def _namespaces():
    """`cat` ends with its input, and so with the tests."""
    command = ["unshare", "--net", "--mount", "--propagation", "private", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        # Until it answers, it may still be in the machine's own namespaces.
        cat.stdin.write(b"\n")
        assert cat.stdout.readline() == b"\n"
        yield cat.pid
