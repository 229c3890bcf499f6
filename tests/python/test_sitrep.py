"""`tfrecord_sitrep()` before there is a Spark session."""

from pathlib import Path

import pyspark
import pytest

from sparktfrecord import tfrecord_sitrep
from sparktfrecord.spark.libraries import EXECUTOR_LIBRARIES, package_of


def spark_check(**options):
    return next(one for one in tfrecord_sitrep(**options).checks if one.name == "Spark")


def installation(folder, version):
    (folder / "jars").mkdir()
    (folder / "jars" / f"spark-core_2.13-{version}.jar").touch()
    return str(folder)


def test_the_report_prints_once(capsys):
    report = tfrecord_sitrep()
    assert capsys.readouterr().out == f"{report}\n"
    assert "[ok] Driver numba" in str(report)
    assert repr(report) == f"<{len(report.checks)} checks, 0 problems>"
    tfrecord_sitrep(quiet=True)
    assert not capsys.readouterr().out


def test_the_docs_list_the_libraries_that_the_report_checks_on_executors():
    page = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text()
    rows = "".join(
        f"| {use} | {', '.join(map(package_of, modules))} |\n"
        for use, modules in EXECUTOR_LIBRARIES.items()
    )
    assert f"| For | Libraries |\n|---|---|\n{rows}\n" in page


def test_pyspark_needs_no_spark_home(monkeypatch):
    monkeypatch.delenv("SPARK_HOME", raising=False)
    assert (spark_check().found, spark_check().remedy) == (pyspark.__version__, "")


@pytest.mark.parametrize(
    ("version", "remedy"),
    [(None, "Set SPARK_HOME to"), ("3.4.1", "Use Spark 3.5"), ("4.99.0", "install pyspark 4.99.0")],
)
def test_a_spark_home_that_pyspark_cannot_use_is_a_problem(version, remedy, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_HOME", installation(tmp_path, version) if version else str(tmp_path))
    assert remedy in spark_check().remedy


def test_a_spark_that_is_named_need_not_match_pyspark(tmp_path):
    check = spark_check(spark_home=installation(tmp_path, "4.99.0"))
    assert (check.found, check.remedy) == ("4.99.0", "")
