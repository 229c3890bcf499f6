"""A kernel cache that cannot be used costs a compile, and not a failure."""

import pytest

from oracle import run_python

SOURCE = """
    import numpy as np
    {prelude}
    from sparktfrecord.codec.kernels.frames import find_header

    print(find_header(np.zeros(32, np.uint8), 0, 16), sum(find_header.stats.cache_hits.values()))
"""


def run(cache, prelude=""):
    """Return the kernel's result, and whether it came from the cache."""
    return run_python(SOURCE.format(prelude=prelude), XDG_CACHE_HOME=str(cache)).stdout.split()


def flipped(content):
    at = content.index(b"\x7fELF") + 100 if b"\x7fELF" in content else len(content) // 2
    return content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :]


def test_a_damaged_cache_is_rebuilt(tmp_path):
    assert run(tmp_path) == ["-1", "0"]
    for suffix, damage in [("nbi", lambda content: content[:20]), ("nbc", flipped)]:
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert [run(tmp_path), run(tmp_path)] == [["-1", "0"], ["-1", "1"]]


@pytest.mark.parametrize("name", ["_CacheLocator", "CompileResultCacheImpl.reduce"])
def test_numbas_private_names_may_change(name, tmp_path):
    assert run(tmp_path, f"from numba.core import caching; del caching.{name}") == ["-1", "0"]
