"""What a later `where()`, `select()` or `count()` spares, and that it changes no row."""

import datetime
import gzip
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions

from sparktfrecord import (
    TFRecordError,
    read_tfrecord,
    spark_read_tfrecord,
    spark_register_tfrecord,
    write_tfrecord,
)
from sparktfrecord.spark.internals import has_arrow_functions
from sparktfrecord.spark.versions import release

# With `columns`, and before Spark 4.1, a table is made in another way.
FORMS = pytest.mark.parametrize("chooses", [False, True], ids=["whole", "chosen"])


def read(spark, path, chooses):
    return spark_read_tfrecord(
        spark, path, columns=read_tfrecord(path, n_max=0).column_names if chooses else None
    )


def rows(table):
    return sorted(map(tuple, table.collect()), key=str)


@FORMS
def test_where_opens_only_its_partitions(chooses, spark, tmp_path):
    ids = np.arange(90_000)
    write_tfrecord(
        {"id": ids, "day": ids % 3, "twice": 2 * ids},
        tmp_path,
        partition_by="day",
        max_records_per_file=20_000,
    )
    table = read(spark, tmp_path, chooses)
    total = functions.sum("twice")
    assert (
        table.where("day = 1 AND id % 7 = 0").select(total).head()[0]
        == 2 * ids[(ids % 3 == 1) & (ids % 7 == 0)].sum()
    )
    assert table.select(total).head()[0] == 2 * ids.sum()
    for file in tmp_path.glob("day=[02]/part*"):
        file.unlink()
    assert table.where("day IN (1, 5)").select(total).head()[0] == 2 * ids[1::3].sum()
    with pytest.raises(Exception, match="Cannot read"):
        table.select(total).head()


@FORMS
def test_every_type_comes_through_whole(chooses, spark, tmp_path):
    moment = datetime.datetime(2024, 2, 29, 1, 2, 3, 456789, datetime.UTC)
    values = {
        "text": "a,b/'-",
        "day": moment.date(),
        "at": moment,
        "flag": True,
        "price": Decimal("1.50"),
        "real": 0.1,
        "big": 2**62 + 1,
    }
    nested = {
        "bytes": b"\xff",
        "grid": [[1], []],
        "point": {"x": None, "y": 1},
        "nan": float("nan"),
    }
    table = pa.Table.from_pylist(
        [{f"{name} key": one for name, one in values.items()} | values | nested, {}]
    )
    write_tfrecord(table, tmp_path / "flat", doubles="exact")
    write_tfrecord(
        table, tmp_path / "parts", doubles="exact", partition_by=[f"{name} key" for name in values]
    )
    expected = spark_read_tfrecord(spark, tmp_path / "flat", columns=table.column_names)
    found = read(spark, tmp_path / "parts", chooses)
    assert found.schema.simpleString() == expected.schema.simpleString()
    assert str(rows(found)) == str(rows(expected))


def test_other_tools_compressed_partitions_with_a_schema(spark, tmp_path):
    write_tfrecord(
        {"x": np.zeros(400_000, np.int64), "pad": ["a" * 30] * 400_000},
        file := tmp_path / "a.tfrecord",
    )
    for day in (1, 2):
        (folder := tmp_path / "data" / f"day={day}").mkdir(parents=True)
        (folder / "part").write_bytes(
            gzip.compress(file.read_bytes(), 1) if day == 1 else b"damaged"
        )
    table = spark_read_tfrecord(spark, tmp_path / "data", "x BIGINT, pad STRING")
    assert rows(table.where("day = 1").groupBy("pad").count()) == [("a" * 30, 400_000)]


@pytest.mark.skipif(not has_arrow_functions(), reason="Spark can prune our columns from 4.1")
def test_select_builds_only_its_columns_and_count_none(spark, tmp_path):
    ids = np.arange(30_000)
    write_tfrecord(
        {"id": ids, "key": ids % 100, "bad": [b"\xff"] * len(ids)},
        tmp_path,
        max_records_per_file=7000,
    )
    table = spark_read_tfrecord(spark, tmp_path, "id BIGINT, key BIGINT, bad STRING")
    good = table.drop("bad")
    assert rows(good.where("key = 7 AND id > 29000").select("id")) == [
        (id,) for id in range(29007, 30000, 100)
    ]
    pairs = good.alias("a").join(good.where("id < 3").alias("b"), "key").select("a.id", "b.id")
    assert len(rows(pairs)) == 900
    assert rows(good.sort(functions.desc("id")).limit(1)) == [(29_999, 99)]
    assert good.union(good).coalesce(1).select(functions.sum("id")).head()[0] == 2 * ids.sum()
    with pytest.raises(Exception, match="UTF-8"):
        table.collect()
    for file in tmp_path.glob("part*"):
        file.unlink()
    assert table.count() == len(ids)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_our_compressed_shards_split_across_tasks(compression, spark, tmp_path):
    random = np.random.default_rng(0)
    table = pa.table(
        {
            "id": range(4000),
            "bytes": [random.bytes(size) for size in random.integers(0, 24_000, 4000)],
        }
    )
    write_tfrecord(table, tmp_path, compression=compression)
    assert read_tfrecord(tmp_path) == table
    found = spark_read_tfrecord(spark, tmp_path).selectExpr("id", "spark_partition_id()").collect()
    assert [id for id, _ in found] == list(range(4000)) and len({task for _, task in found}) == 2
    (file,) = tmp_path.glob("part*")
    content = bytearray(file.read_bytes())
    content[-100_000] ^= 1
    file.write_bytes(content)
    with pytest.raises(TFRecordError, match=r"record 3,?9\d\d .*after decompression"):
        read_tfrecord(tmp_path)


@pytest.mark.slow
def test_the_format_takes_a_filter_and_one_query_does_not_prune_the_next(spark, tmp_path):
    if release(spark.version) < (4, 0):
        pytest.skip("Python data sources came with Spark 4")
    write_tfrecord(
        {"id": range(6), "day": [0, 1] * 3, "grid": np.ones((6, 1, 2))},
        tmp_path,
        partition_by="day",
    )
    spark_register_tfrecord(spark)
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    try:
        table = spark.read.format("tfrecord").load(str(tmp_path))
        assert (table.where("day = 1").count(), table.count()) == (3, 6)
    finally:
        spark.conf.unset("spark.sql.python.filterPushdown.enabled")
    next(tmp_path.glob("day=0/part*")).write_bytes(b"damaged")
    reader = spark.read.format("tfrecord").options(filter="day = 1 AND id > 1", columns="grid")
    assert rows(reader.load(str(tmp_path))) == [([[1, 1]],)] * 2
