"""Executors whose Python has only the libraries that we list for writing and reading."""

import importlib.metadata
import sysconfig
import venv
from pathlib import Path

import pytest

from sparktfrecord import spark_read_tfrecord, spark_write_tfrecord, tfrecord_sitrep
from sparktfrecord.spark.libraries import ALWAYS, EXECUTOR_LIBRARIES

COLUMNS = (
    "id",
    "string(id % 2) AS part",
    "array(id, 1) AS items",
    "named_struct('x', id / 2) AS point",
    "timestamp'2024-01-01 12:00:00' AS at",
)


@pytest.fixture
def lean(spark, tmp_path, monkeypatch):
    """A session whose tasks run in a new environment, with links to those libraries alone."""
    modules = [*EXECUTOR_LIBRARIES[ALWAYS], "llvmlite", "numpy"]
    if spark.version < "4":
        modules += ["setuptools", "_distutils_hack", "distutils-precedence"]
    venv.create(folder := tmp_path / "environment", symlinks=True)
    own = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    installed = Path(importlib.metadata.distribution("numba").locate_file(""))
    for module in modules:
        for entry in installed.glob(f"{module}*"):
            (own / entry.name).symlink_to(entry)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", str(folder / "bin" / "python"))
    return spark.newSession()


@pytest.mark.slow
def test_writing_and_reading_need_no_other_library(lean, tmp_path):
    checks = [one for one in tfrecord_sitrep(lean).checks if one.name.startswith("Executor")]
    assert str(tmp_path) in checks[0].found
    assert not any(one.is_problem for one in checks)
    assert "Executor tensorflow" in [one.name for one in checks if one.remedy]
    with pytest.raises(Exception, match="No module named 'pandas'"):
        lean.sparkContext.range(1, numSlices=1).foreach(lambda _: __import__("pandas"))

    table = lean.range(10, numPartitions=2).selectExpr(*COLUMNS)
    for name, options in {"plain": {}, "parts": {"partition_by": "part"}}.items():
        spark_write_tfrecord(table, tmp_path / name, compression="gzip", **options)
        found = spark_read_tfrecord(lean, tmp_path / name, filter="part = '1'", memory=False)
        assert sorted(found.select(table.columns).collect()) == table.where("part = '1'").collect()
