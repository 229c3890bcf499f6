"""Validation splits of Spark tables, and conditions with Spark as the oracle."""

import datetime
import math
import random
from decimal import Decimal

import keras
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparktfrecord import (
    batches_predict,
    batches_rows,
    keras_inputs,
    parquet_batches,
    spark_batches,
)
from sparktfrecord.sources.conditions import Condition

COLUMNS = ("id", "id % 3 AS kind", "id % 40 / 7 AS x", "array(string(id % 2)) AS tags")


def ids(table):
    return sorted(row.id for row in table.collect())


@pytest.mark.parametrize(
    "options",
    [
        {"validation_split": 0.3},
        {"validation_split": 0.3, "split_by": "x"},
        {"validation": "kind = 1 and id < 300"},
    ],
    ids=str,
)
def test_held_out_rows_are_the_same_on_spark_however_the_table_is_laid_out(
    options, spark, tmp_path
):
    table = spark.range(500).selectExpr(*COLUMNS)
    table.write.parquet(str(tmp_path / "table"))
    training, held_out = spark_batches(table, output="numpy", **options)
    expected = sorted(batches_rows(held_out)["id"].to_pylist())
    assert 50 < len(expected) < 250 and batches_rows(held_out).column_names == table.columns
    for other in (
        spark_batches(table.repartition(3), **options),
        parquet_batches(tmp_path / "table", **options),
    ):
        assert sorted(batches_rows(other[1])["id"].to_pylist()) == expected
    assert ids(batches_rows(held_out, table)) == expected
    assert sorted(ids(batches_rows(training, table)) + expected) == list(range(500))


def test_identical_rows_split_on_spark_as_in_batches(spark):
    table = spark.range(600).selectExpr(*COLUMNS)
    training, held_out = spark_batches(table, features="kind", validation_split=0.25)
    on_spark = batches_rows(held_out, table)
    assert sorted(row.kind for row in on_spark.collect()) == sorted(
        batches_rows(held_out)["kind"].to_pylist()
    )
    assert sorted(ids(on_spark) + ids(batches_rows(training, table))) == list(range(600))


def test_predictions_come_beside_their_rows(spark):
    table = spark.range(100).selectExpr("id", "string(id >= 50) AS y")
    training, _ = spark_batches(
        table, label="y", normalize=True, stack=True, validation="id % 2 = 0"
    )
    given = keras_inputs(training)
    model = keras.Model(given, keras.layers.Dense(1, kernel_initializer="ones")(given))
    scored = batches_predict(training, model)
    assert scored["id"].to_pylist() == list(range(1, 100, 2))
    assert scored["predicted_label"] == scored["y"]


VALUES = {
    "n": ([-7, 0, 2, 3, 2**40], ["2", "-7", "2.5", "'3'"]),
    "x": ([-0.0, 2.5, math.nan, math.inf, 0.1], ["0", "0.1", "2.5", "n", "1e3"]),
    "price": ([Decimal("0.10"), Decimal("2.50")], ["0.1", "2", "x"]),
    "s": (["", "a", "It's", "é", "a%"], ["'a'", "''", r"'It\'s'", "'b'"]),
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


def test_conditions_hold_where_sparks_do(spark, tmp_path):
    draw = random.Random(0)
    batch = pa.record_batch(
        {name: draw.choices([*values, None], k=80) for name, (values, _) in VALUES.items()}
    )
    pq.write_table(pa.table(batch), tmp_path / "table")
    conditions = [random_condition(draw) for _ in range(400)]
    rows = spark.read.parquet(str(tmp_path / "table")).selectExpr(*conditions).collect()
    for at, text in enumerate(conditions):
        assert Condition("where", text, batch.schema).holds(batch).tolist() == [
            bool(row[at]) for row in rows
        ], text
