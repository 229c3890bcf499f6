"""Imports run one way, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import sparktfrecord

ROOT = Path(sparktfrecord.__file__).parent
SHARED = ["errors", "limits", "arguments", "progress"]
PLAIN = [*SHARED, "schema", "codec", "storage", "local"]
LAYERS = [*PLAIN, "spark", "training", "predict", "beam", "sitrep", "r", "cli", "__main__"]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_each_layer_imports_only_those_below_it():
    for file in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        layer = file.relative_to(ROOT).parts[0].removesuffix(".py")
        for package, *inner in imports(file):
            if package == "sparktfrecord" and inner:
                assert LAYERS.index(inner[0]) <= LAYERS.index(layer), file
            assert layer not in PLAIN or package not in ("pyspark", "tensorflow", "keras"), file
