"""`pack_environment()`: this Python and the executors' libraries, as an archive for Spark."""

import hashlib
import io
import os
import ssl
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from isal import igzip

from sparktfrecord.arguments import names, quoted
from sparktfrecord.errors import ArgumentError, PathError, PathExistsError, SetupError
from sparktfrecord.progress import progress_bar
from sparktfrecord.spark.libraries import ALWAYS, EXECUTOR_LIBRARIES, STORE_LIBRARIES
from sparktfrecord.spark.python_files import (
    INTERPRETER,
    PACKAGES,
    Files,
    is_installed,
    python_files,
)

_REQUIRED = EXECUTOR_LIBRARIES[ALWAYS]
_USED = [
    module for modules in (EXECUTOR_LIBRARIES | STORE_LIBRARIES).values() for module in modules
]
# Before Spark 4.1, pandas lets a `where()` prune partitions.
_OPTIONAL = (*(module for module in _USED if module not in _REQUIRED), "pandas")

_FOLDER = "environment"
# The archive's first member. It says that the archive is ours, and what was packed.
_DIGEST = "sparktfrecord-digest"
_CERTIFICATES = "ssl/cert.pem"
_COPY_BYTES = 1 << 20
# A Python has its home and its data's paths built in, and they do not exist on an executor.
_LAUNCHER = f"""#!/bin/sh
home=$(cd "$(dirname "$0")/.." && pwd -P)
unset PYTHONHOME
export PYTHONNOUSERSITE=1
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$home/{PACKAGES}"
export LD_LIBRARY_PATH="$home/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
export PYTHONTZPATH="${{PYTHONTZPATH:-/usr/share/zoneinfo}}"
export MKL_THREADING_LAYER=sequential
if [ -z "$SSL_CERT_FILE" ] && [ -f "$home/{_CERTIFICATES}" ]; then
  export SSL_CERT_FILE="$home/{_CERTIFICATES}"
fi
exec "$home/{INTERPRETER}" "$@"
"""
# This runs the packages' .pth files, one of which is how setuptools provides distutils.
_START_UP = "import os, site\nsite.addsitedir(os.path.dirname(__file__))\n"


def pack_environment(
    path: str | os.PathLike[str],
    master: str = "yarn",
    *,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    progress: bool | None = None,
) -> dict[str, str]:
    """Pack this Python and the libraries that executors use, for hosts that lack them.

    Nothing is downloaded, so executors get the driver's own versions. They must have its kind of
    processor and its release of Linux. An archive that is up to date is left as it is.

    Args:
        path: A local file whose name ends in ".tar.gz".
        master: The Spark master that you will connect to.
        include: More modules to pack, with what they require.
        exclude: Libraries to leave out, such as "tensorflow" if you will not score. By default
            the archive has every library that executors can use and that is installed here.
        progress: Show a bar. By default, on a terminal only.

    Returns:
        The Spark settings that send the archive to the executors and have them use it.
    """
    archive = _archive_path(path)
    settings = _settings(archive, master)
    modules = _modules(names("include", include), names("exclude", exclude))
    if sys.platform != "linux":
        raise SetupError(
            f"Executors cannot run a Python for {sys.platform}. Pack on a Linux machine that is "
            "like theirs, with the same minor version of Python as here."
        )
    try:
        packed = _packed_digest(archive)
        files = python_files(modules)
        # Executors then trust the servers that the driver trusts.
        if certificates := ssl.get_default_verify_paths().cafile:
            files[_CERTIFICATES] = Path(certificates)
        if packed != (digest := _digest(files)):
            _write(archive, digest, files, progress)
    except PathError:
        raise
    except OSError as error:
        raise PathError(f"Cannot pack {archive}: {error}.") from None
    return settings


def _archive_path(path: str | os.PathLike[str]) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if "://" in text or not text.endswith(".tar.gz"):
        raise ArgumentError(f'`path` must be a local file that ends in ".tar.gz", not {path!r}.')
    return Path(text).expanduser().resolve()


def _settings(archive: Path, master: str) -> dict[str, str]:
    if not isinstance(master, str) or not master.startswith(("yarn", "spark://", "k8s://")):
        raise ArgumentError(
            f'`master` must be "yarn" or start with "spark://" or "k8s://", not {master!r}. '
            "A local master needs no archive, and a Connect server chooses its own Python."
        )
    sent = f"{archive.as_uri()}#{_FOLDER}"
    python = {
        "spark.pyspark.python": f"./{_FOLDER}/bin/python",
        # Otherwise spark-submit would look for the archive's Python here too.
        "spark.pyspark.driver.python": sys.executable,
    }
    if master.startswith("yarn"):
        # With isPython, YARN also hands out pyspark itself.
        return python | {"spark.yarn.dist.archives": sent, "spark.yarn.isPython": "true"}
    return python | {"spark.archives": sent}


def _modules(included: tuple[str, ...], excluded: tuple[str, ...]) -> list[str]:
    if unknown := [module for module in excluded if module not in _OPTIONAL]:
        raise ArgumentError(f"`exclude` can name {quoted(_OPTIONAL)}, but not {quoted(unknown)}.")
    if absent := [module for module in (*_REQUIRED, *included) if not is_installed(module)]:
        raise SetupError(
            f"{sys.executable} has no module {quoted(absent)} to pack. Install it there, "
            "and name it as `import` does."
        )
    optional = [module for module in _OPTIONAL if module not in excluded and is_installed(module)]
    return [*_REQUIRED, *optional, *included]


def _digest(files: Files) -> bytes:
    """Python adds compiled files as it runs, which is no reason to pack again."""
    digest = hashlib.sha256((_LAUNCHER + _START_UP).encode())
    for name in sorted(name for name in files if "/__pycache__/" not in name):
        status = files[name].stat()
        digest.update(os.fsencode(f"{name} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest().encode()


def _packed_digest(archive: Path) -> bytes | None:
    if not archive.exists():
        return None
    try:
        with tarfile.open(archive, "r|gz") as packed:
            first = packed.next()
            if first and first.name == _DIGEST and (content := packed.extractfile(first)):
                return content.read()
    except (tarfile.TarError, IsADirectoryError):
        pass
    raise PathExistsError(
        f"{archive} exists, and pack_environment() did not make it. Remove it, or use a new path."
    )


def _write(archive: Path, digest: bytes, files: Files, progress: bool | None) -> None:
    """Write beside the archive first, so that a session never sends half of one."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".packing-", dir=archive.parent) as scratch:
        draft = Path(scratch, archive.name)
        with (
            igzip.open(draft, "wb", compresslevel=1) as zipped,
            tarfile.TarFile(fileobj=zipped, mode="w", copybufsize=_COPY_BYTES) as tar,
            progress_bar("Packing", "files", len(files), progress) as bar,
        ):
            _add_text(tar, _DIGEST, digest, 0o644)
            _add_text(tar, "bin/python", _LAUNCHER.encode(), 0o755)
            _add_text(tar, f"{PACKAGES}/sitecustomize.py", _START_UP.encode(), 0o644)
            first_names: dict[Path, str] = {}
            for name, file in files.items():
                _add_file(tar, name, file, first_names.setdefault(file.resolve(), name))
                bar.update()
        draft.replace(archive)


def _add_text(tar: tarfile.TarFile, name: str, content: bytes, mode: int) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode = len(content), mode
    tar.addfile(member, io.BytesIO(content))


def _add_file(tar: tarfile.TarFile, name: str, file: Path, first_name: str) -> None:
    """A file that has several names is packed once. Executors may run as another user."""
    member, status = tarfile.TarInfo(name), file.stat()
    # A compiled module is used only if its source keeps its time.
    member.mtime, member.mode = int(status.st_mtime), 0o755 if status.st_mode & 0o100 else 0o644
    if first_name != name:
        member.type = tarfile.SYMTYPE
        member.linkname = os.path.relpath(first_name, Path(name).parent)
        tar.addfile(member)
        return
    member.size = status.st_size
    with file.open("rb") as content:
        tar.addfile(member, content)
