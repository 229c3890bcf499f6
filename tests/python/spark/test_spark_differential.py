"""Random folders, plans, settings and save modes: we give Parquet's rows, or we refuse.

DIFFERENTIAL_SEEDS=0:1000 runs more than the usual share.
"""

import datetime
import os
import random
import re
import shutil
from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

from sparktfrecord import (
    TFRecordError,
    read_tfrecord,
    spark_read_tfrecord,
    spark_register_tfrecord,
    spark_write_tfrecord,
)

SEEDS = range(*map(int, os.environ.get("DIFFERENTIAL_SEEDS", "0:20").split(":")))
MODE = "spark.sql.sources.partitionOverwriteMode"
SETTINGS = {
    MODE: ["static", "dynamic", "dynamic"],
    "spark.sql.caseSensitive": ["false", "true"],
    "spark.sql.files.maxPartitionBytes": ["1k", "128m"],
    "spark.sql.files.maxRecordsPerFile": ["0", "4"],
    "spark.sql.files.ignoreCorruptFiles": ["true"],
    "spark.sql.parquet.binaryAsString": ["true"],
    "spark.sql.parquet.enableVectorizedReader": ["false"],
    "spark.sql.parquet.mergeSchema": ["true"],
    "spark.sql.session.timeZone": ["Asia/Kolkata", "America/Los_Angeles"],
    "spark.sql.sources.useV1SourceList": [""],
}
PLANS = [
    lambda table: table,
    lambda table: table,
    lambda table: table.where("id % 3 != 0"),
    lambda table: table.where("a = 1 OR text > 'b'"),
    lambda table: table.where("id < 0"),
    lambda table: table.selectExpr("*", "id * 2 AS twice", "upper(text) AS upper"),
    lambda table: table.selectExpr("b", "a", "id", "text AS renamed", "text"),
    lambda table: table.selectExpr("*", "substring_index(input_file_name(), '/', -1) AS file"),
    lambda table: table.drop("a").selectExpr("*", "int(id % 2) AS a"),
    lambda table: table.unionByName(table.where("id % 2 = 0")),
    lambda table: table.orderBy("id").limit(7),
    lambda table: table.repartition(3),
    lambda table: table.join(table.groupBy("a").count(), "a"),
    lambda table: table.cache(),
]
outcomes = Counter()


def random_table(pick, ids):
    def some(*values):
        return [pick.choice([*values, None]) for _ in ids]

    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "a": pa.array(some(1, 2, 3), pa.int32()),
            # Spark reads an empty string in a folder's name back as null, and we do not.
            "b": pa.array(some("x", "y z", "p/q=%"), pa.string()),
            "text": pa.array(some("a", "b", "c", "é"), pa.string()),
            "raw": pa.array(some(b"", b"bytes"), pa.binary()),
            "x": pa.array(some(0.1, -2.5, 1e300), pa.float64()),
            "day": pa.array(
                some(datetime.date(2024, 2, 29), datetime.date(1969, 1, 1)), pa.date32()
            ),
            "at": pa.array(some(0, 1_700_000_000_000_001), pa.timestamp("us", "UTC")),
            "tokens": pa.array(some([], [1], [2, 3]), pa.list_(pa.int64())),
        }
    )


def random_folder(pick, folder):
    """Write Parquet files as many tools would, and return the options to read them with."""
    keys, count = pick.choice([[], [], ["a"], ["a"], ["a", "b"]]), 0
    overlap = pick.choice([None, None, str.lower, str.upper])

    def write(file, change=lambda table: table):
        nonlocal count
        table = random_table(pick, range(count, count := count + pick.choice([0, 1, 5, 30])))
        if overlap:
            names = [overlap(name) if name in keys else name for name in table.column_names]
        table = table.rename_columns(names) if overlap else table.drop_columns(keys)
        file.parent.mkdir(parents=True, exist_ok=True)
        options = {"row_group_size": pick.choice([3, 100]), "use_dictionary": pick.random() < 0.5}
        pq.write_table(change(table), file, **options)

    for number in range(pick.randint(1, 4)):
        values = {
            "a": pick.choice(["1", "2", "__HIVE_DEFAULT_PARTITION__"]),
            "b": pick.choice("xw"),
        }
        parent = folder.joinpath(*(f"{key}={values[key]}" for key in keys))
        write(parent / f"part-{number}.parquet")
    oddities = [
        lambda: write(folder / "root.parquet"),
        lambda: write(parent / "_hidden.parquet"),
        lambda: write(parent / "_temporary" / "part.parquet"),
        lambda: write(parent / "_metadata"),
        lambda: write(parent / "z.parquet._COPYING_"),
        lambda: write(folder / "other" / "part.parquet"),
        lambda: write(parent / "z-narrow.parquet", lambda table: table.drop_columns("raw")),
        lambda: write(
            parent / "z-reordered.parquet", lambda table: table.select(table.column_names[::-1])
        ),
        lambda: (parent / "z-empty.parquet").touch(),
    ]
    for oddity in pick.sample(oddities, pick.choice([0, 1, 1, 2])):
        oddity()
    options = [{}, {}, {}, {"pathGlobFilter": "*0.parquet"}, {"basePath": str(folder)}]
    return pick.choice(options + [{"recursiveFileLookup": "true"}] * (not keys))


def rows(table):
    """Columns may stand in any order, and instants in any zone."""
    if "at" in table.column_names:
        table = table.drop_columns("at").append_column("at", table["at"].cast(pa.int64()))
    return Counter(repr(sorted(row.items())) for row in table.to_pylist())


def write_ours(pick, table, path, mode, partition_by, option):
    """Write through the function or the format."""
    if option is None and (mode in ("error", "ignore") or pick.random() < 0.75):
        spark_write_tfrecord(table, path, mode=mode, partition_by=partition_by, doubles="exact")
        return
    spark_register_tfrecord(table.sparkSession)
    options = {"doubles": "exact", "partitionOverwriteMode": option}
    options["partitionBy"] = ",".join(partition_by) or None
    given = {name: value for name, value in options.items() if value}
    table.write.format("tfrecord").options(**given).mode(mode).save(str(path))


def refusal_of(action):
    """Return the start of our error's message, wherever it was raised."""
    try:
        action()
    except TFRecordError as error:
        return str(error)[:24]
    except PySparkException as error:
        return re.findall(r"sparktfrecord\.errors\.\w+: (.{24})", str(error))[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_we_give_parquets_rows_or_refuse(seed, spark, tmp_path):
    pick, session = random.Random(seed), spark.newSession()
    for name in [MODE, *pick.sample(sorted(SETTINGS), 2)]:
        session.conf.set(name, pick.choice(SETTINGS[name]))
    reading = random_folder(pick, tmp_path / "in")
    theirs, ours = tmp_path / "parquet", tmp_path / "tfrecord"
    partition_by = pick.choice([[], ["a"], ["a"], ["b", "a"]])
    try:
        source = session.read.options(**reading).parquet(str(tmp_path / "in"))
        if ("a", "void") in source.dtypes:  # Its only folder is the null one.
            source = source.withColumn("a", source["a"].cast("int"))
        table = pick.choice(PLANS)(source)
        table.write.format("noop").mode("append").save()
    except Exception:  # Spark cannot read this folder, so the rows come from elsewhere.
        table = session.createDataFrame(random_table(pick, range(20)))
    modes = ["append", "overwrite", "overwrite", "overwrite", "error", "ignore"]
    for step, mode in enumerate([pick.choice(modes) for _ in range(pick.randint(1, 3))]):
        part = (
            table.where(pick.choice(["a = 1", "a > 1", "id % 2 = 0", "id < 0"])) if step else table
        )
        inner, keys = "", partition_by
        if step and partition_by == ["a"] and pick.random() < 0.3:
            # drop() goes by the active session's letter case, and would take "A" along with "a".
            key = "a" if "a" in part.columns else "A"
            inner, keys, part = "a=1", [], part.select([c for c in part.columns if c != key])
        if step and partition_by and pick.random() < 0.15:
            for folder in (theirs, ours):
                shutil.rmtree(folder / "a=2", ignore_errors=True)
        option = (
            pick.choice([None, None, None, "static", "dynamic"]) if mode == "overwrite" else None
        )
        writer = part.write.mode(mode).partitionBy(keys)
        writer = writer.option("partitionOverwriteMode", option) if option else writer
        had_rows = any((theirs / inner).rglob("*.parquet"))
        if mode in ("error", "ignore") and (theirs / inner).exists() and not had_rows:
            continue  # Spark counts a folder with no data as taken, and we go by the data.
        exists = mode == "error" and had_rows
        refused = refusal_of(partial(write_ours, pick, part, ours / inner, mode, keys, option))
        assert refused or not exists
        outcomes[refused if refused and not exists else "followed"] += 1
        if not refused:
            writer.parquet(str(theirs / inner))
        if not ours.exists():
            continue
        expected = rows(session.read.schema(table.schema).parquet(str(theirs)).toArrow())
        found = spark_read_tfrecord(session, ours).toArrow() if step % 2 else read_tfrecord(ours)
        assert rows(found) == expected
    session.catalog.clearCache()


def test_refusals_are_rare():
    """Refusing everything would pass the test above."""
    print(dict(outcomes))
    assert outcomes["followed"] >= 0.98 * outcomes.total()
