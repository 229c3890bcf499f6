"""Sending compiled kernels to executors, so that a new one need not compile its own."""

import contextlib
import os
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import sparktfrecord
from sparktfrecord.files.locations import private_folder
from sparktfrecord.threads import in_background

_COMPILE_SECONDS = 300
_IS_COMPLETE = "complete"
# A write and a read of each kind of value.
_COMPILE = """
import tempfile
from sparktfrecord import read_tfrecord, write_tfrecord
with tempfile.TemporaryDirectory() as folder:
    write_tfrecord({"x": [0.5], "text": ["a"], "lists": [[1]]}, folder)
    read_tfrecord(folder)
"""


def send_kernels(send: Callable[[str], object]) -> None:
    """If this machine has yet to compile them, do that meanwhile, for the executors to come."""
    from sparktfrecord.codec.kernels.cache import SENT_PACKAGE, cache_folder

    if (folder := cache_folder()) is None:
        return

    def pack_and_send() -> None:
        package = f"{SENT_PACKAGE}_{folder.name}"
        if not (archive := private_folder() / f"{package}.zip").exists():
            with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
                zipped.writestr(f"{package}/__init__.py", "")
                for file in folder.glob("*.nb[ci]"):
                    zipped.write(file, f"{package}/{file.name}")
        send(str(archive))

    def compile_first() -> None:
        environment = os.environ | {"PYTHONPATH": str(Path(sparktfrecord.__file__).parents[1])}
        command = [sys.executable, "-B", "-c", _COMPILE]
        subprocess.run(
            command, env=environment, capture_output=True, check=True, timeout=_COMPILE_SECONDS
        )
        (folder / _IS_COMPLETE).touch()
        pack_and_send()

    # Whatever goes wrong here costs the executors a compile, and no more.
    if (folder / _IS_COMPLETE).exists():
        with contextlib.suppress(OSError):
            pack_and_send()
    else:
        in_background(compile_first)
