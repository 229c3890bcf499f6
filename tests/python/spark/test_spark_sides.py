"""Validation splits of Spark tables."""

import keras
import pytest

from sparktfrecord import (
    batches_predict,
    batches_rows,
    keras_inputs,
    parquet_batches,
    spark_batches,
)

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
