"""The structure that docs/architecture.md describes."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CORE = ROOT / "pysrc" / "sparktfrecord"
FILES = sorted(set(CORE.rglob("*.py")) - {CORE / "__init__.py", CORE / "__main__.py"})
SHARED = {"arguments", "errors", "formatting", "limits", "progress", "threads"}
ARROWS = {
    (upper, lower)
    for upper, lowers in re.findall(
        r"^ +(\w+) --> (.+)$", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE
    )
    for lower in lowers.split(" & ")
}


def layer_of(file):
    return file.relative_to(CORE).parts[0].removesuffix(".py")


@cache
def nodes(file):
    return list(ast.walk(ast.parse(file.read_text())))


def imports(file):
    for node in nodes(file):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def below(layer):
    nearest = {lower for upper, lower in ARROWS if upper == layer}
    return nearest.union(*map(below, nearest))


def imported_layers(file):
    layers = {name[1] for name in imports(file) if name[0] == "sparktfrecord" and name[1:]}
    return layers - SHARED - {layer_of(file)}


def test_imports_follow_the_arrows():
    for file in FILES:
        assert imported_layers(file) <= below(layer_of(file)), file


def test_every_arrow_is_an_import():
    assert ARROWS
    assert not ARROWS - {(layer_of(file), one) for file in FILES for one in imported_layers(file)}


@pytest.mark.parametrize(
    ("libraries", "lowest"),
    [({"tensorflow", "keras"}, {"training", "predict"}), ({"pyspark", "py4j"}, {"spark"})],
)
def test_lower_layers_need_neither_tensorflow_nor_spark(libraries, lowest):
    for file in FILES:
        if libraries & {name[0] for name in imports(file)}:
            assert lowest & {layer_of(file), *below(layer_of(file))}, file


def test_threads_start_in_one_module():
    for file in set(FILES) - {CORE / "threads.py"}:
        assert not re.search(r"ThreadPoolExecutor|Thread\(", file.read_text()), file


def test_pysparks_private_names_are_in_one_module():
    for file in set(FILES) - {CORE / "spark" / "internals.py"}:
        used = {node.attr for node in nodes(file) if isinstance(node, ast.Attribute)}
        assert not used & {"_jvm", "_jsc", "_jdf", "_jsparkSession", "_gateway"}, file


def test_r_names_no_module_outside_its_own_folder():
    code = "".join(file.read_text() for file in (ROOT / "R").glob("*.R"))
    modules = set(re.findall(r'"([a-z_.]+):(?:\w+)?"', code))
    assert modules
    assert modules <= {file.stem for file in (CORE / "r").glob("*.py")}
