"""Runs the benchmarks named, or all of them, each in its own process. See docs/benchmarks.md."""

import os
import subprocess
import sys
from pathlib import Path

import workloads
from peers import TOOLS
from timing import CACHE, COLUMNS, SCALE, table_head

HERE = Path(__file__).parent
USUAL = [
    "one_core",
    "spark_write",
    "cold_start",
    "spark_read",
    "spark_pruning",
    "slow_s3",
    "from_r",
    "worker_memory",
    "training",
    "training_from_r",
    "training_starts",
    "loaders",
    "loaders_from_r",
    "decoding",
    "predict",
    "beam_read",
    "feature_stats",
    "feature_plan",
    "floors",
]
# These print tables of their own.
UNUSUAL = [
    "many_writes",
    "r_tables_from_r",
    "shape_jobs",
    "shape_jobs_from_r",
    "shape_commands",
    "shape_growth",
]
SUITES = USUAL + UNUSUAL
# The files in tools/pypi, for suites whose peers cannot live in the main environment.
LIBRARIES = {
    "beam_read": "beam",
    "one_core": "tfx",
    "shape_jobs": "tfx",
    "shape_jobs_from_r": "tfx",
}
TIME_LIMIT_SECONDS = 3600


def connector_jars():
    """The JAR given, or what an earlier suite's Spark fetched."""
    if jar := os.environ.get("SPARK_TFRECORD_JAR"):
        return [jar]
    fetched = list(Path.home().glob(".ivy2*/jars/*spark-tfrecord*.jar"))
    return [str(jar) for jar in fetched[0].parent.glob("*.jar")] if fetched else []


def command(suite):
    if suite.endswith("_from_r"):
        return ["Rscript", HERE / f"{suite}.R", HERE, *connector_jars()]
    if suite != "from_r":
        return ["python", HERE / f"{suite}.py"]
    from spark_pruning import records

    folders = [workloads.parquet_folder(CACHE, name, SCALE) for name in workloads.SPARK_ROWS]
    layouts = map(records, ("clicks", "mixed"))
    return ["Rscript", HERE / "from_r.R", CACHE / "out", *folders, *layouts, *connector_jars()]


def main(suites):
    if unknown := set(suites) - set(SUITES):
        sys.exit(f"No benchmark is named {', '.join(unknown)}. Choose from {', '.join(SUITES)}.")
    CACHE.mkdir(parents=True, exist_ok=True)
    if set(suites) & set(USUAL):
        table_head(*COLUMNS)
    log = CACHE / "log.txt"
    with log.open("w") as messages:
        for suite in sorted(suites, key=SUITES.index):
            within = [TOOLS / "with-pypi", LIBRARIES[suite]] if suite in LIBRARIES else []
            result = subprocess.run(
                [*within, *command(suite)], cwd=CACHE, stderr=messages, timeout=TIME_LIMIT_SECONDS
            )
            if result.returncode:
                sys.exit(f"{suite} failed. See {log}.")


if __name__ == "__main__":
    main(sys.argv[1:] or SUITES)
