"""Real HDFS and YARN servers on loopback, from the jars that `tools/install-hadoop` fetches."""

import contextlib
import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

JARS = Path(f"{os.environ.get('CONDA_PREFIX', '')}-hadoop")
_START_SECONDS = 180
_STOP_SECONDS = 30
_NAME_SERVICE = "lake"
_FAILOVER = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"


@dataclass(frozen=True)
class Hdfs:
    # For HADOOP_CONF_DIR: core-site.xml, which makes this the default file system, and
    # hdfs-site.xml.
    conf_dir: Path
    name_service: str
    # As "127.0.0.1:port". The name service lists the standby first.
    standby: str
    active: str
    # What the two files say, for a session's `spark.hadoop.*`.
    settings: dict[str, str]


@contextlib.contextmanager
def hdfs(folder):
    """Start one data node and a name service of two name nodes, which keep all in `folder`."""
    server = {
        "dfs.nameservices": _NAME_SERVICE,
        "dfs.replication": "1",
        "dfs.datanode.hostname": "127.0.0.1",
    }
    with _minicluster("hdfs", Path(folder), server) as addresses:
        name, standby, active = _NAME_SERVICE, addresses["standby"], addresses["active"]
        core = {"fs.defaultFS": f"hdfs://{name}"}
        site = {
            "dfs.nameservices": name,
            f"dfs.ha.namenodes.{name}": "nn0,nn1",
            f"dfs.namenode.rpc-address.{name}.nn0": standby,
            f"dfs.namenode.rpc-address.{name}.nn1": active,
            f"dfs.client.failover.proxy.provider.{name}": _FAILOVER,
            "dfs.replication": "1",
        }
        conf_dir = Path(folder, "conf")
        _write_settings(conf_dir / "core-site.xml", core)
        _write_settings(conf_dir / "hdfs-site.xml", site)
        yield Hdfs(conf_dir, name, standby, active, core | site)


@contextlib.contextmanager
def yarn(folder):
    """Start a resource manager and one node manager, and yield a folder for HADOOP_CONF_DIR.

    As on a real host, containers get no Spark home and no Python path.
    """
    server = {
        "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "8192",
        # SPARK_LOCAL_IP keeps the containers on loopback.
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,LANG,SPARK_LOCAL_IP",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": "100",
        "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
    }
    with _minicluster("yarn", Path(folder), server) as addresses:
        conf_dir = Path(folder, "conf")
        _write_settings(conf_dir / "yarn-site.xml", addresses)
        yield conf_dir


@contextlib.contextmanager
def _minicluster(kind, folder, settings):
    """Run Minicluster.java, and yield the addresses that it reports."""
    if not any((JARS / "minicluster").glob(".complete-*")):
        pytest.skip("Hadoop's servers are not installed: run `tools/run tools/install-hadoop`")
    _write_settings(folder / "server.xml", settings)
    (hosts := folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    spark_jars = Path(os.environ["SPARK_HOME"], "jars")
    jars = [*spark_jars.glob("hadoop-client-*"), *spark_jars.glob("*log4j*")]
    jars += [*spark_jars.glob("slf4j-api*"), *(JARS / "minicluster").glob("*.jar")]
    command = [
        str(Path(os.environ["JAVA_HOME"], "bin", "java")),
        *("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-Djava.net.preferIPv4Stack=true",
        # YARN's servers listen where the machine's name leads.
        f"-Djdk.net.hosts.file={hosts.resolve()}",
        "-Dlog4j2.level=WARN",
        *("-cp", os.pathsep.join(map(str, jars))),
        *(str(Path(__file__).with_name("Minicluster.java")), kind, str(folder.resolve())),
    ]
    log, addresses = folder / "server.log", folder / "addresses"
    addresses.unlink(missing_ok=True)
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not addresses.exists():
            is_starting = server.poll() is None and time.monotonic() < deadline
            assert is_starting, f"{kind} did not start:\n{log.read_text()[-4000:]}"
            time.sleep(0.1)
        yield dict(line.split("=", 1) for line in addresses.read_text().splitlines())
    finally:
        try:
            server.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _write_settings(file, settings):
    properties = "".join(
        f"<property><name>{name}</name><value>{escape(value)}</value></property>\n"
        for name, value in settings.items()
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"<configuration>\n{properties}</configuration>\n")
