"""The files that make up this Python and some of its libraries, as paths in a new home."""

import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from sparktfrecord.errors import SetupError

VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
INTERPRETER = f"bin/{VERSION}"
PACKAGES = "packages"

_UNUSED_STANDARD = re.compile(r"(site|dist)-packages|config-.*|test|ensurepip|idlelib|tkinter")
_FOR_COMPILERS = (".h", ".hpp", ".inc", ".a")
_REQUIREMENT = re.compile(r"[\w.-]+")
_FOR_AN_EXTRA = re.compile(r";.*\bextra\b")
_SHARED_OBJECT = re.compile(r"\.so(\.\d+)*$")
_LINKED = re.compile(r"^\s+([^\s/]+) => (/.*) \(0x", re.MULTILINE)
_OF_THE_SYSTEM = re.compile(r"(/usr)?/lib(32|64)?/(?!.*libpython)")
# MKL loads these by name, to suit the processor, so `ldd` does not list them.
_MKL_PARTS = re.compile(r"libmkl_(core|def|mc3?|avx\d*|sequential|intel_i?lp64|vml_\w+)\.so\.\d+")

Files = dict[str, Path]


def is_installed(module: str) -> bool:
    return _spec(module) is not None


def _spec(module: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None


def python_files(modules: Iterable[str]) -> Files:
    """Return the interpreter, the modules, and all that they require or link to."""
    files = {INTERPRETER: Path(sys.executable).resolve()} | _standard_library()
    owners = importlib.metadata.packages_distributions()
    distributions: list[str] = []
    for module in modules:
        files |= _module(module)
        top, dot, _ = module.partition(".")
        # Many distributions share a namespace such as "google".
        distributions += (
            name for name in owners.get(top, ()) if not dot or _provides(name, module)
        )
    for distribution in _with_requirements(distributions):
        files |= _distribution(distribution)
    files = {name: file for name, file in files.items() if not name.endswith(_FOR_COMPILERS)}
    return files | _shared_libraries(files)


def _provides(distribution: str, module: str) -> bool:
    folder = f"{module.replace('.', '/')}/"
    files = importlib.metadata.files(distribution) or ()
    return any(str(file).startswith(folder) for file in files)


def _tree(name: str, path: Path) -> Files:
    if path.is_file():
        return {name: path}
    found = (Path(folder, one) for folder, _, names in os.walk(path) for one in names)
    return {f"{name}/{file.relative_to(path)}": file for file in found if file.is_file()}


def _standard_library() -> Files:
    home = Path(sysconfig.get_path("stdlib"))
    files: Files = {}
    for entry in home.iterdir():
        if not _UNUSED_STANDARD.fullmatch(entry.name):
            files |= _tree(f"{sys.platlibdir}/{VERSION}/{entry.name}", entry)
    return files


def _module(module: str) -> Files:
    spec = _spec(module)
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return {}
    files: Files = {}
    for place in map(Path, spec.submodule_search_locations or [str(spec.origin)]):
        # Conda's OpenCV loads its extension from an absolute path. The extension works alone.
        place = next(place.glob("python-3*/cv2.*.so"), place)
        files |= _tree("/".join([PACKAGES, *module.split(".")[:-1], place.name]), place)
    return files


def _with_requirements(names: Iterable[str]) -> Iterator[importlib.metadata.Distribution]:
    """Of the requirements, only those that are installed: the others are for other systems."""
    waiting, seen = list(names), set()
    while waiting:
        try:
            distribution = importlib.metadata.distribution(waiting.pop())
        except importlib.metadata.PackageNotFoundError:
            continue
        if distribution.name not in seen:
            seen.add(distribution.name)
            yield distribution
            for line in distribution.requires or ():
                if not _FOR_AN_EXTRA.search(line) and (name := _REQUIREMENT.match(line)):
                    waiting.append(name[0])


def _distribution(distribution: importlib.metadata.Distribution) -> Files:
    listed = {
        f"{PACKAGES}/{name}": Path(str(distribution.locate_file(name)))
        for name in distribution.files or ()
        if name.parts[0] != ".." and not name.is_absolute()
    }
    files = {name: file for name, file in listed.items() if file.is_file()}
    # A system's package manager keeps its own list of the files, a .pth file among them.
    if distribution.read_text("RECORD") is None:
        for module in (distribution.read_text("top_level.txt") or distribution.name).split():
            files |= _module(module)
            for hook in Path(str(distribution.locate_file(""))).glob("*.pth"):
                if f"__import__('{module}')".encode() in hook.read_bytes():
                    files[f"{PACKAGES}/{hook.name}"] = hook
    return files


def _shared_libraries(files: Files) -> Files:
    """Leave out the operating system's own, which must be those of the host."""
    binaries = [file for name, file in files.items() if _SHARED_OBJECT.search(name)]
    try:
        # It fails if any file is not a binary, and lists the others all the same.
        command = ["ldd", *map(str, [files[INTERPRETER], *binaries])]
        listing = subprocess.run(command, capture_output=True, text=True).stdout
    except FileNotFoundError:
        raise SetupError("Packing needs the program ldd. Install it, or put it on PATH.") from None
    # A wheel finds its own libraries beside it.
    own = {os.path.normpath(file) for file in binaries}
    linked = {
        name: Path(path).resolve()
        for name, path in sorted(set(_LINKED.findall(listing)))
        if not _OF_THE_SYSTEM.match(path) and os.path.normpath(path) not in own
    }
    for folder in {file.parent for file in linked.values() if file.name.startswith("libmkl_rt")}:
        linked |= {file.name: file for file in folder.iterdir() if _MKL_PARTS.fullmatch(file.name)}
    return {f"lib/{name}": file for name, file in linked.items()}
