"""The examples of the README and of docs/, as a reader would paste them, page by page."""

import doctest
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from given import PRELUDES, make_files
from pages import blocks_to_run

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
PROGRAMS = {
    "python": [sys.executable, "-u", HERE / "session.py"],
    "r": ["Rscript", HERE / "session.R"],
}
NOT_RUN = {
    "benchmarks.md": "its commands take hours",
    "clusters.md": "its examples need a cluster",
}
NEEDS = {"beam.md": "apache_beam", "stores.md": "fsspec"}
EXAMPLES = [
    pytest.param(page, language, blocks, id=f"{page.stem}-{language}")
    for language in PROGRAMS
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.name not in NOT_RUN and (blocks := blocks_to_run(page.read_text(), language))
]


def environment():
    """Keep Spark small, and the workers of `torchrun` on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = ("ui.enabled=false", "ui.showConsoleProgress=false", "sql.shuffle.partitions=2")
    options = " ".join(f"--conf spark.{one}" for one in settings)
    return os.environ | {
        "PYSPARK_SUBMIT_ARGS": f"--master local[1] {options} pyspark-shell",
        "GLOO_SOCKET_IFNAME": "lo",
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": str(port),
    }


class Session:
    """One interpreter for all pages. Spark cannot change its folder, so that is emptied instead."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def clear(self):
        for entry in self.folder.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def run(self, script):
        print(script, file=self.process.stdin, flush=True)
        output = ""
        try:
            for line in self.process.stdout:
                output += line
                if line in ("PAGE PASSED\n", "PAGE FAILED\n"):
                    break
        except BaseException:  # A time limit. Its output must not be taken for the next page's.
            self.process.kill()
            raise
        return output


@pytest.fixture(scope="module")
def session_of(tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def session(language):
            folder = tmp_path_factory.mktemp(language)
            process = subprocess.Popen(
                PROGRAMS[language],
                cwd=folder,
                env=environment(),
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            stack.callback(process.kill)
            stack.callback(process.communicate, timeout=60)
            return Session(process, folder)

        yield session


@pytest.mark.slow
@pytest.mark.parametrize(("page", "language", "blocks"), EXAMPLES)
def test_a_page_runs_and_prints_what_it_shows(page, language, blocks, session_of, tmp_path):
    if not shutil.which(PROGRAMS[language][0]):
        pytest.skip("R is not installed")
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name])
    session, runnable = session_of(language), [block for block in blocks if not block.lacks]
    session.clear()
    shutil.copytree(ROOT / "examples", session.folder / "examples")
    make_files(page.name, session.folder)
    script = tmp_path / "script"
    prelude = PRELUDES.get((page.name, language), "")
    script.write_text(prelude + "".join(block.script for block in runnable))

    output = session.run(script)
    print(output)
    assert output.endswith("PAGE PASSED\n"), output[-3000:]
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for block in runnable:
        assert doctest.OutputChecker().check_output(f"...{block.prints}...", output, flags)
    if lacking := {block.lacks for block in blocks} - {None}:
        pytest.skip(f"the rest passed, but some blocks need {', '.join(sorted(lacking))}")


def test_only_a_block_that_gives_a_reason_is_left_out():
    text = "".join(
        f"{mark}```python\n{code}\n```\n\n"
        for code, mark in enumerate(["", "<!-- not run: slow -->\n", "<!-- not run: -->\n"])
    )
    assert [block.code for block in blocks_to_run(text, "python")] == ["0\n", "2\n"]


def test_a_check_that_does_not_hold_fails_its_page(session_of, tmp_path):
    (block,) = blocks_to_run("```python\nrows = 1\n```\n<!-- check: rows == 2 -->\n", "python")
    (tmp_path / "script").write_text(block.script)
    assert session_of("python").run(tmp_path / "script").endswith("AssertionError\n\nPAGE FAILED\n")
