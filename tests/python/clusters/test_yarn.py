"""YARN from Python and from R, on hosts that have Java and Spark's jars and nothing else."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import sparktfrecord as st
from drivers import (
    JAVA_OPTIONS,
    SETTINGS,
    doubling_model,
    files_that_executors_load,
    python_driver,
    run_r,
    write_read_and_score,
)
from hadoop_cluster import yarn

YARN_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.executor.instances": "1",
    "spark.yarn.am.extraJavaOptions": JAVA_OPTIONS,
    "spark.yarn.jars": f"local:{os.environ.get('SPARK_HOME')}/jars/*",
}
# Packing and unpacking gigabytes takes minutes on a busy machine.
pytestmark = pytest.mark.timeout(900)
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    yield (made := tmp_path_factory.mktemp("yarn"))
    # Archives, and YARN's copies of them, take gigabytes.
    shutil.rmtree(made, ignore_errors=True)


@pytest.fixture(scope="module")
def environment(folder):
    with yarn(folder / "servers") as conf_dir:
        yield {"HADOOP_CONF_DIR": str(conf_dir)}


@pytest.fixture(scope="module")
def settings(folder):
    return YARN_SETTINGS | {"spark.yarn.stagingDir": (folder / "staging").as_uri()}


@pytest.mark.long
class TestFromPython:
    @pytest.fixture(scope="class")
    @classmethod
    def driver(cls, folder, environment, settings):
        packed = st.pack_environment(folder / "python.tar.gz", exclude=["cv2", "pandas"])
        with python_driver("yarn", settings | packed, environment, folder) as run:
            yield run

    def test_write_read_and_score(self, driver, tmp_path):
        model = doubling_model(tmp_path / "model")
        rows = driver(write_read_and_score, str(tmp_path / "data"), model)
        assert rows == [(number, 2 * number) for number in range(100)]

    def test_executors_use_the_archive_and_nothing_of_the_drivers(self, driver):
        files = driver(files_that_executors_load)
        assert any("python.tar.gz/bin/python3" in file for file in files)
        assert not [file for file in files if file.startswith(sys.prefix + "/")]

    def test_the_data_source_is_planned_with_the_drivers_python(self, driver, tmp_path):
        assert driver(_through_the_data_source, str(tmp_path / "data")) == list(range(10))


def _through_the_data_source(spark, path):
    st.spark_register_tfrecord(spark)
    spark.range(0, 10, 1, 2).write.format("tfrecord").mode("append").save(path)
    return sorted(row.id for row in spark.read.format("tfrecord").load(path).collect())


R_JOB = """
library(sparktfrecord)
config <- modifyList(sparklyr::spark_config(), jsonlite::fromJSON(args[[1]]))
if (is.null(config$spark.pyspark.python)) {
  packed <- pack_environment("lean.tar.gz", exclude = c("tensorflow", "cv2", "pandas"))
  config <- modifyList(config, packed)
}
sc <- sparklyr::spark_connect("yarn", config = config)
path <- tempfile()
spark_write_tfrecord(sparklyr::sdf_len(sc, 4, repartition = 2), path)
rows <- spark_read_tfrecord(sc, path)
source <- sparklyr::spark_read_source(sc, "rows", path, source = "tfrecord")
report <- tfrecord_sitrep(sc)
cat(jsonlite::toJSON(list(
  ids = sort(dplyr::pull(rows, id)),
  from_source = sort(dplyr::pull(source, id)),
  python = report$found[report$name == "Executor Python"]
)))
sparklyr::spark_disconnect(sc)
"""


@needs_r
def test_from_r_with_an_archive(folder, environment, settings):
    given = json.dumps(SETTINGS | settings)
    outcome = json.loads(run_r(R_JOB, given, environment=environment, folder=folder))
    assert outcome["ids"] == outcome["from_source"] == [1, 2, 3, 4]
    assert "lean.tar.gz/bin/python3" in outcome["python"][0]


@needs_r
@pytest.mark.long
def test_from_r_with_a_python_on_the_hosts_that_lacks_pyspark(folder, environment, settings):
    st.pack_environment(archive := folder / "lean.tar.gz", exclude=["tensorflow", "cv2", "pandas"])
    (home := folder / "on-hosts").mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", home], check=True)
    given = json.dumps(SETTINGS | settings | {"spark.pyspark.python": str(home / "bin/python")})
    outcome = json.loads(run_r(R_JOB, given, environment=environment, folder=folder))
    assert outcome["ids"] == outcome["from_source"] == [1, 2, 3, 4]
    assert str(home) in outcome["python"][0]
