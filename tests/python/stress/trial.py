"""One write under a fault, and all that must hold during it and after it."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mortal import write_ids
from oracle import column, examples
from sparktfrecord import tfrecord_info
from sparktfrecord.errors import PathError
from sparktfrecord.files.uris import Resolver

STORES = ("disk", "S3")
MODES = ("error", "ignore", "append", "overwrite")
# Further ways to write, which only some faults are tried on.
PARTITIONS, NEW_FILE, OLD_FILE = "overwrite_partitions", "error, one file", "overwrite, one file"
ALL_MODES = (*MODES, PARTITIONS, NEW_FILE, OLD_FILE)
ROWS = 20_000
OLD, NEW = list(range(-100, 0)), list(range(ROWS))


def cases(*points, quick=(), each=None, modes=MODES):
    """Run a test on each store in each mode: at every point, or at `each` of them in turn."""
    turns = itertools.cycle(points)
    listed = [
        (store, mode, *point)
        for store in STORES
        for mode in modes
        for point in zip(itertools.islice(turns, each or len(points)))
        if points
    ] or list(itertools.product(STORES, modes))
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
        folder, mark, query = path.partition("?")
        self.path, self.mode = folder + ".tfrecord" * ("one file" in mode) + mark + query, mode
        self.old = OLD if mode.startswith(("append", "overwrite")) else []
        # What a write leaves of the old rows. New ones go to the partitions 0 and 1.
        self.kept = {"append": OLD, PARTITIONS: [id for id in OLD if id % 3 == 2]}.get(mode, [])
        self.new = self.kept + NEW
        if self.old:
            write_ids(OLD, self.path, mode, 50, partitions=3)

    def watched(self):
        return watching(self.path, (self.old, self.new))

    def write(self):
        write_ids(NEW, self.path, self.mode, ROWS // 3 + 1)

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
