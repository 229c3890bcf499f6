"""One write under a fault, and all that must hold during it and after it."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from oracle import column, examples
from sparktfrecord import tfrecord_info, write_tfrecord
from sparktfrecord.errors import PathError
from sparktfrecord.storage.uris import Resolver

STORES = ("disk", "S3")
MODES = ("error", "ignore", "append", "overwrite")
ROWS = 20_000
OLD, NEW = list(range(-100, 0)), list(range(ROWS))


def cases(*points, quick=(), each=None):
    """Run a test on each store in each mode: at every point, or at `each` of them in turn."""
    turns = itertools.cycle(points)
    listed = [
        (store, mode, *point)
        for store in STORES
        for mode in MODES
        for point in zip(itertools.islice(turns, each or len(points)))
        if points
    ] or list(itertools.product(STORES, MODES))
    assert set(quick) <= set(listed)
    return pytest.mark.parametrize(
        ["store", "mode", "point"][: len(listed[0])],
        [pytest.param(*one, marks=[pytest.mark.quick] * (one in quick)) for one in listed],
    )


def visible(path):
    try:
        return sorted(column(path, "id"))
    except PathError as error:
        if "does not exist. Check" in str(error) or "holds no data" in str(error):
            return []
        raise


@contextlib.contextmanager
def watching(path, allowed):
    """Read again and again meanwhile, and require one of the allowed tables each time."""
    is_done = threading.Event()

    def watch():
        while not is_done.wait(0.1):
            try:
                found = visible(path)
            except PathError as error:
                # An overwrite may delete a file between its listing and its reading.
                assert "Cannot read" in str(error), error
            else:
                assert found in allowed, f"a reader saw {len(found)} rows"

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            is_done.set()
            watcher.result()


class Trial:
    def __init__(self, path, mode):
        self.path, self.mode = path, mode
        self.old = OLD if mode in ("append", "overwrite") else []
        self.new = self.old + NEW if mode == "append" else NEW
        if self.old:
            write_tfrecord({"id": OLD}, path, max_records_per_file=50)

    def watched(self):
        return watching(self.path, (self.old, self.new))

    def write(self):
        write_tfrecord({"id": NEW}, self.path, mode=self.mode, max_records_per_file=ROWS // 3 + 1)

    def check(self, has_succeeded=None, rerun=None):
        """Require the old data or the new, as the write reported if it lived to. Then rerun."""
        found = visible(self.path)
        assert (
            found
            in {True: [self.new], False: [self.old], None: [self.old, self.new]}[has_succeeded]
        ), f"{len(found)} rows are there"
        if found == self.old:
            (rerun or self.write)()
            assert visible(self.path) == self.new
        assert tfrecord_info(self.path).records == len(self.new)
        if has_succeeded and Resolver().one(self.path).is_local:
            assert sorted(row["id"][0] for row in examples(self.path)) == self.new
        return "old" if found == self.old else "new"
