"""R and Python write the same bytes."""

import pytest

from oracle import run_python, shards

pytest.importorskip("rpy2", reason="rpy2 is not installed")

# In a child that ends with os._exit, since reticulate inside rpy2 hangs at a normal exit.
SOURCE = """
    import datetime, os, sys, traceback
    import pyarrow as pa
    import sparktfrecord
    from rpy2 import robjects

    sys.excepthook = lambda *error: traceback.print_exception(*error) or os._exit(1)
    folder = sys.argv[1]
    table = pa.table({
        "flag": [True, None],
        "count": [-1, None],
        "id": [2**53 + 1, 2],
        "score": [0.1, float("nan")],
        "text": ["é", None],
        "level": pa.array(["b", "a"]).dictionary_encode(),
        "day": [datetime.date(2024, 2, 29), None],
        "at": pa.array([1_700_000_000_123_457, None], pa.timestamp("us", "UTC")),
        "bytes": [b"\\xff\\x00", None],
        "floats": [[1.5, None], []],
        "grid": [[[1, 2], [3]], None],
        "point": [{"x": 1}, {"x": None}],
    })
    write_in_r = robjects.r('''function(path, ...) {
        x <- tibble::tibble(
            flag = c(TRUE, NA),
            count = c(-1L, NA),
            id = bit64::as.integer64(c("9007199254740993", "2")),
            score = c(0.1, NaN),
            text = c("é", NA),
            level = factor(c("b", "a")),
            day = as.Date(c("2024-02-29", NA)),
            at = .POSIXct(c(1700000000.123457, NA), "Europe/Paris"),
            bytes = list(as.raw(c(255, 0)), NULL),
            floats = list(c(1.5, NA), numeric()),
            grid = list(list(1:2, 3L), NULL),
            point = data.frame(x = c(1L, NA))
        )
        sparktfrecord::write_tfrecord(x, path, ...)
        NULL
    }''')
    cases = [{}, {"record_type": "SequenceExample"}, {"doubles": "exact", "compression": "gzip"}]
    for index, options in enumerate(cases):
        sparktfrecord.write_tfrecord(table, f"{folder}/python/{index}", **options)
        write_in_r(f"{folder}/r/{index}", **options)
    os._exit(0)
"""


@pytest.mark.slow
def test_r_and_python_write_the_same_bytes(tmp_path):
    run_python(SOURCE, tmp_path, timeout=90)
    from_r, from_python = (
        [file.read_bytes() for file in shards(tmp_path / side)] for side in ("r", "python")
    )
    assert len(from_r) == 3
    assert from_r == from_python
