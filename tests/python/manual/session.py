"""Runs each script that standard input names, in one process so that Spark starts only once."""

import runpy
import sys
import traceback

for line in sys.stdin:
    try:
        runpy.run_path(line.strip())
        print("\nPAGE PASSED", flush=True)
    except Exception:
        traceback.print_exc()
        print("\nPAGE FAILED", flush=True)
