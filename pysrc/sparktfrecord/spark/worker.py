"""Keeps a reused Python worker quick to start its next task."""

import gc
import sys
import zipimport
from functools import cache


def after_task() -> None:
    _freeze_imports()
    # Before each task Spark has every zip importer read its archive's index again, and it has
    # one for each subpackage of pyspark (about 40 ms in all). Python makes them anew on demand.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]


@cache
def _freeze_imports() -> None:
    """Spare Numba's many objects the full collection that Spark runs after each task."""
    gc.freeze()
