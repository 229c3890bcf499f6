"""The servers that these tests share. Each starts when it is first needed."""

import pytest

import hadoop_cluster
import store_servers
from store_servers import Server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with store_servers.minio(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def azure(tmp_path_factory):
    with store_servers.azurite(tmp_path_factory.mktemp("azure")) as server:
        yield server


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    with store_servers.fake_gcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture(scope="session")
def name_nodes(tmp_path_factory):
    with hadoop_cluster.hdfs(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def hdfs(name_nodes):
    environment = {"HADOOP_CONF_DIR": str(name_nodes.conf_dir)}
    return Server(f"hdfs://{name_nodes.name_service}", environment, name_nodes.settings)


@pytest.fixture(params=["s3", "azure", "gcs", "hdfs"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def use(monkeypatch):
    """Return a function that points this process's environment at a server."""

    def use(server):
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture
def session_with(spark):
    """Return a function that makes a Spark session with these Hadoop settings."""

    def session_with(settings):
        session = spark.newSession()
        for name, value in settings.items():
            session.conf.set(name, value)
        return session

    return session_with
