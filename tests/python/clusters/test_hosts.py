"""A driver and two workers that share a network and an S3 server, but no disk."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

import sparktfrecord as st
from drivers import (
    JAVA_OPTIONS,
    doubling_model,
    files_that_executors_load,
    python_driver,
    run_r,
    write_read_and_score,
)
from namespaces import hosts
from sparktfrecord.errors import PathError, PathExistsError

_MASTER_PORT, _S3_PORT, _GATEWAY_PORT = 7077, 9000, 8880
_SPARK_BIN = Path(os.environ.get("SPARK_HOME", ""), "bin")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with hosts(folder, 3) as made:
        yield made
    shutil.rmtree(folder, ignore_errors=True)


def _environment(host, common):
    """Workers have neither this package nor the driver's compiled kernels."""
    return {
        "SPARK_LOCAL_IP": host.address,
        "SPARK_LOCAL_DIRS": str(common / "tmp"),
        "SPARK_DAEMON_JAVA_OPTS": JAVA_OPTIONS,
        "TMPDIR": str(common / "tmp"),
    } | ({} if host.disk == common else {"PYTHONPATH": "", "XDG_CACHE_HOME": str(common / "cache")})


def _daemon(role, host):
    return [_SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{role}", "-h", host.address]


@pytest.fixture(scope="module")
def connect(network):
    """Start a standalone cluster, and yield a function that opens a driver on the first host."""
    first, *workers = network
    master, common = f"spark://{first.address}:{_MASTER_PORT}", first.disk
    s3 = [sys.executable, "-m", "moto.server", "-H", first.address, "-p", _S3_PORT]
    servers = [(first, s3, _S3_PORT), (first, _daemon("master.Master", first), _MASTER_PORT)]
    for host in workers:
        worker = [*_daemon("worker.Worker", host), "-c", 1, "-d", common / "work", master]
        servers.append((host, worker, None))
    settings = {
        "spark.driver.host": first.address,
        "spark.cores.max": "2",
        "spark.hadoop.fs.s3a.endpoint": f"http://{first.address}:{_S3_PORT}",
        "spark.hadoop.fs.s3a.path.style.access": "true",
    }
    environment = _environment(first, common)
    with contextlib.ExitStack() as stack:
        for number, (host, command, port) in enumerate(servers):
            log = common.parent / f"server-{number}.log"
            stack.enter_context(host.server(command, port, log, _environment(host, common)))
        yield lambda more: python_driver(master, settings | more, environment, common, first.pid)


def _make_bucket(spark):
    from pyarrow import fs

    endpoint = spark.conf.get("spark.hadoop.fs.s3a.endpoint")
    fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("bucket")


def _write(spark, path, start=0, options=()):
    st.spark_write_tfrecord(spark.range(start, start + 100, 1, 4), path, **dict(options))


def _read(spark, path):
    return sorted(row.id for row in st.spark_read_tfrecord(spark, path).collect())


def _score_files(spark, path, model, results):
    st.batch_predict(path, model, results, master=spark)


def _ids_on(host, name):
    return sorted(st.read_tfrecord(host.disk / name)["id"].to_pylist())


class TestWithPythonOnTheHosts:
    @pytest.fixture(scope="class")
    @classmethod
    def driver(cls, connect):
        with connect({}) as run:
            run(_make_bucket)
            yield run

    def test_write_read_and_score_through_a_shared_store(self, driver, network):
        model = doubling_model(network[0].disk / "model")
        rows = driver(write_read_and_score, "s3a://bucket/numbers", model)
        assert rows == [(number, 2 * number) for number in range(100)]

    def test_a_local_write_leaves_a_whole_data_set_on_each_host(self, driver, network):
        first, *workers = network
        path, local = str(first.disk / "local"), {"write_locality": "local"}
        for start, options in ((0, local), (100, local | {"mode": "overwrite"})):
            driver(_write, path, start, options)
            shares = [_ids_on(host, "local") for host in workers]
            assert all(shares)
            assert sorted(shares[0] + shares[1]) == list(range(start, start + 100))
        with pytest.raises(PathExistsError, match="already exists"):
            driver(_write, path, 200, local)
        assert [_ids_on(host, "local") for host in workers] == shares
        assert not [one for host in network for one in (host.disk / "local").rglob("*/")]

    def test_a_write_to_a_local_path_by_mistake_says_so(self, driver, network):
        with pytest.raises(PathError, match=r'must share that storage.*write_locality = "local"'):
            driver(_write, str(network[0].disk / "mistake"))
        assert not [host for host in network if (host.disk / "mistake").exists()]

    def test_a_read_of_a_local_path_by_mistake_says_so(self, driver, network):
        st.write_tfrecord({"id": [1, 2]}, path := network[0].disk / "only-here")
        (foreign := network[0].disk / "only-here.csv").write_text("id\n1\n")
        model, results = doubling_model(network[0].disk / "model"), "s3a://bucket/results"
        for job in ((_read, str(path)), (_score_files, str(foreign), model, results)):
            with pytest.raises(PathError, match=r"only-here.*driver's own disk.*shared storage"):
                driver(*job)


@pytest.mark.long
def test_a_standalone_cluster_takes_an_archive(connect, network):
    archive = network[0].disk / "packed.tar.gz"
    packed = st.pack_environment(archive, "spark://", exclude=["tensorflow", "cv2", "pandas"])
    with connect(packed) as run:
        run(_make_bucket)
        run(_write, "s3a://bucket/packed")
        assert run(_read, "s3a://bucket/packed") == list(range(100))
        assert not [one for one in run(files_that_executors_load) if f"{sys.prefix}/" in one]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_a_gateway_on_another_host_is_refused(network):
    first, other, _ = network
    find_jar = 'cat(sparklyr:::spark_default_app_jar("4.0.0"))'
    jar = run_r(find_jar, environment={}, folder=first.disk)
    gateway = [_SPARK_BIN / "spark-submit", "--master", "local[1]", "--class", "sparklyr.Shell"]
    gateway += ["--conf", "spark.ui.enabled=false", jar, _GATEWAY_PORT, 1, "--remote"]
    job = """
        library(sparktfrecord)
        config <- list(sparklyr.connect.enablehivesupport = FALSE, sparklyr.gateway.timeout = 30)
        sc <- sparklyr::spark_connect(args[[1]], config = config)
        tryCatch(
          spark_write_tfrecord(sparklyr::sdf_len(sc, 3), "unwritten"),
          sparktfrecord_error_setup = function(cnd) cat(conditionMessage(cnd))
        )
    """
    log, environment = first.disk.parent / "gateway.log", _environment(other, first.disk)
    with other.server(gateway, _GATEWAY_PORT, log, environment):
        master = f"sparklyr://{other.address}:{_GATEWAY_PORT}/1"
        printed = run_r(job, master, environment={}, folder=first.disk, before=first.enter)
    assert "same machine as R" in printed
    assert other.address in printed
