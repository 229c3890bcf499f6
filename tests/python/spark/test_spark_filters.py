"""Conditions, with Spark's `where` as the oracle."""

import datetime
import math
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparktfrecord import read_tfrecord, spark_read_tfrecord, write_tfrecord
from sparktfrecord.sources.opening import Reading, open_files

VALUES = {
    "n": ([-7, 0, 2, 3, 2**40], ["2", "-7", "2.5", "'3'"]),
    "x": ([-0.0, 2.5, math.nan, -math.nan, math.inf, 0.1], ["0", "0.1", "2.5", "n", "1e3"]),
    "price": ([Decimal("0.10"), Decimal("2.50")], ["0.1", "2", "x"]),
    "s": (
        ["", "a", "It's", "é", "a%", "a" * 20, "é" * 9],
        ["'a'", "''", f"'{'a' * 20}'", f"'{'é' * 8}'", r"'It\'s'", "'b'"],
    ),
    "day": (
        [datetime.date(2024, 1, 1), datetime.date(2024, 12, 31)],
        ["'2024-01-01'", "DATE '2024-06-01'", "at"],
    ),
    "at": (
        [datetime.datetime(2024, 1, 1, hour, tzinfo=datetime.UTC) for hour in (0, 12)],
        ["'2024-01-01'", "'2024-01-01 12:00:00'"],
    ),
}
OTHERS = [
    "s LIKE 'a%'",
    "n % 3 = -1",
    "n / 2 > 1",
    "month(day) = 12",
    "isnan(x)",
    "-n + 1 < 0",
    "upper(s) = 'A'",
    "(n <> 0 AND 6 / n > 2)",
    "x % 2 = 0.5",
    "price * 3 = 0.3",
    "n < 1099511627776.5",
    "coalesce(n, 1) = 1",
    "startswith(s, 'It')",
    "s RLIKE '^.%'",
    "dayofweek(day) = 2",
    "hour(at) = 12",
    "day = '2024-01-01 12:00:00'",
    "CAST(at AS DATE) = day",
    "floor(price) = 2",
    "part = 'b/c'",
    "part IS NULL",
    "(part = 'a' OR n > 2)",
]


def random_condition(draw, depth=2):
    if depth and draw.random() < 0.6:
        left, right = (random_condition(draw, depth - 1) for _ in range(2))
        return draw.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    name = draw.choice(list(VALUES))
    first, second = draw.choices([*VALUES[name][1], "NULL"], k=2)
    operator, negation = (
        draw.choice(["=", "!=", "<", "<=", ">", ">=", "<=>"]),
        draw.choice(["", "NOT"]),
    )
    return draw.choice(
        [f"{name} {operator} {first}"] * 4
        + [f"{name} IS {negation} NULL", f"{name} {negation} IN ({first}, {second})"]
        + [f"{name} {negation} BETWEEN {first} AND {second}", draw.choice(OTHERS)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("order", ["n", "x", "s"])
def test_a_filter_gives_the_rows_that_sparks_where_gives(order, spark, tmp_path):
    """Shards and row groups of a few sorted rows, so that their ranges rule many out."""
    draw = random.Random(order)
    columns = {name: draw.choices([*values, None], k=60) for name, (values, _) in VALUES.items()}
    table = pa.table(columns | {"id": range(60), "part": draw.choices(["a", "b/c", None], k=60)})
    write_tfrecord(
        table.sort_by(order),
        records := tmp_path / "records",
        partition_by="part",
        max_records_per_file=4,
    )
    pq.write_table(read_tfrecord(records), parquet := tmp_path / "table.parquet", row_group_size=4)
    conditions = [random_condition(draw) for _ in range(150)]
    rows = spark.read.parquet(str(parquet)).selectExpr(*conditions, "id").collect()
    for at, text in enumerate(conditions):
        expected = [row.id for row in rows if row[at]]
        assert read_tfrecord(records, filter=text)["id"].to_pylist() == expected, text
        batches = open_files(parquet, Reading(filter=text), None).stream()
        assert [id for batch in batches for id in batch["id"].to_pylist()] == expected, text
        if at < 3:
            found = spark_read_tfrecord(spark, records, columns="id", filter=text).collect()
            assert sorted(row.id for row in found) == sorted(expected), text


def test_on_spark_a_filter_has_the_sessions_time_zone(spark, tmp_path):
    write_tfrecord({"at": VALUES["at"][0]}, tmp_path, max_records_per_file=1)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        assert (
            spark_read_tfrecord(spark, tmp_path, filter="at = '2024-01-01 21:00:00'").count() == 1
        )
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
