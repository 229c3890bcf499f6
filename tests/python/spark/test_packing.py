"""`pack_environment()`. The tests in clusters/ give its archives to real executors."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from command_line import run
from oracle import run_python
from sparktfrecord import pack_environment
from sparktfrecord.errors import ArgumentError, PathExistsError, SetupError
from sparktfrecord.spark import packing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="packing needs Linux")

IN_THE_ARCHIVE = """
import importlib.util, json, ssl, numpy, pyarrow.fs, numba, isal.igzip, own_module
import azure.identity, azure.storage.blob, botocore.session, google.cloud.storage, hdfs_native
import distutils.version  # As Spark 3.5 does.
assert numpy.linalg.inv(numpy.eye(200) @ numpy.eye(200)).sum() == 200
assert not importlib.util.find_spec("tensorflow")
print(json.dumps([line.split()[-1] for line in open("/proc/self/maps")]))
"""


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (file := tmp_path / "own_module.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    return file


@pytest.mark.slow
def test_the_archive_runs_by_itself_in_any_folder(tmp_path, own_module):
    archive, home = tmp_path / "packed.tar.gz", tmp_path / "an executor"
    pack_environment(archive, include="own_module", exclude=["tensorflow", "cv2", "pandas"])
    home.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", home], check=True)
    command = ["./bin/python", "-c", IN_THE_ARCHIVE]
    loaded = json.loads(subprocess.check_output(command, cwd=home, env={}))
    archive.unlink()
    shutil.rmtree(home)
    assert any(file.endswith(f"executor/bin/python3.{sys.version_info.minor}") for file in loaded)
    assert not [file for file in loaded if file.startswith(f"{sys.prefix}/")]


def test_it_packs_again_only_after_a_change(tmp_path, own_module, monkeypatch):
    monkeypatch.setattr(packing, "python_files", lambda modules: {"own.py": own_module})
    archive = tmp_path / "a #1, new.tar.gz"
    on_yarn = json.loads(run("pack-environment", archive, "--json"))
    assert on_yarn["spark.yarn.dist.archives"].endswith("/a%20%231%2C%20new.tar.gz#environment")
    first = archive.stat().st_ino
    standalone = pack_environment(archive, "spark://master:7077")
    assert standalone["spark.archives"] == on_yarn["spark.yarn.dist.archives"]
    assert archive.stat().st_ino == first
    own_module.write_text("changed = True")
    assert "spark.yarn.isPython=true\n" in run("pack-environment", archive)
    assert archive.stat().st_ino != first


def test_another_file_is_never_replaced(tmp_path):
    (archive := tmp_path / "mine.tar.gz").write_text("mine")
    with pytest.raises(PathExistsError, match="did not make it"):
        pack_environment(archive)
    assert archive.read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"path": "hdfs://lake/packed.tar.gz"}, ArgumentError, "local file"),
        ({"path": "packed.zip"}, ArgumentError, r"ends in \"\.tar\.gz"),
        ({"master": "sc://localhost"}, ArgumentError, "Connect server"),
        ({"exclude": "numba"}, ArgumentError, 'but not "numba"'),
        ({"include": "no.such"}, SetupError, '"no.such" to pack'),
        ({"include": "no-such-module"}, SetupError, '"no-such-module" to pack'),
    ],
)
def test_what_cannot_be_packed_is_named(options, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        pack_environment(**{"path": "packed.tar.gz"} | options)
    assert not list(tmp_path.iterdir())


def test_a_core_that_was_imported_from_an_archive_is_sent_whole():
    from sparktfrecord.spark.session import _core_archive

    source = """
        import os, sys
        sys.path.insert(0, sys.argv[1])
        from sparktfrecord.spark import session
        assert session.__file__.startswith(sys.argv[1])
        print(os.path.basename(session._core_archive()))
    """
    # The name has a digest of all the sources.
    assert run_python(source, _core_archive()).stdout.strip() == Path(_core_archive()).name
