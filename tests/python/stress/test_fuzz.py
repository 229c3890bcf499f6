"""The decoder under ten minutes of mutated input, with caps on memory and time."""

import pytest

from oracle import run_python

SECONDS = 600


@pytest.mark.timeout(2 * SECONDS)
def test_fuzzing_finds_no_crash_hang_or_misreading(capsys):
    source = f"import fuzz; print(*fuzz.run_capped({SECONDS}))"
    result = run_python(source, timeout=2 * SECONDS, NUMBA_BOUNDSCHECK="1")
    agreed, refused, megabytes = map(int, result.stdout.split())
    assert min(agreed, refused) > 10_000
    with capsys.disabled():
        print(f" {agreed:,} records read as protobuf does, {refused:,} refused, {megabytes} MiB")
