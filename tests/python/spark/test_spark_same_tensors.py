"""For random tables and plans, training and every way of scoring make the very same tensors."""

import base64
import datetime
import json
import math
import os
import random
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from pyspark.sql.types import StructType

from models import saved
from oracle import disown
from random_tables import Generator
from sparktfrecord import (
    batch_predict,
    parquet_batches,
    spark_batches,
    spark_tf_predict,
    tfrecord_batches,
    write_tfrecord,
)
from sparktfrecord.schema.spark_types import schema_to_spark
from sparktfrecord.schema.types import VECTOR

ROWS = 24
NAMES = ["a", "B", "é", "with space", "dot.ted", "class", "7up"]
DAY, TIME = datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
SCALARS = {
    pa.int8(): lambda draw: draw.randint(-5, 5),
    pa.int64(): lambda draw: draw.randint(-(10**6), 10**6),
    pa.bool_(): lambda draw: draw.random() < 0.5,
    pa.float32(): lambda draw: draw.choice([math.nan, -0.0, 0.0, *[draw.gauss(0, 9)] * 6]),
    pa.float64(): lambda draw: draw.choice([math.nan, 0.1, *[draw.gauss(3, 1e3)] * 6]),
    pa.decimal128(6, 2): lambda draw: Decimal(draw.randint(-99_999, 99_999)).scaleb(-2),
    pa.string(): lambda draw: draw.choice(["", "a", "A", "日本", "a much longer word", "7"]),
    pa.binary(): lambda draw: draw.choice([b"", b"\xff", b"ab"]),
    pa.date32(): lambda draw: DAY + datetime.timedelta(draw.randint(-400, 400)),
    pa.timestamp("us", "UTC"): lambda draw: TIME + datetime.timedelta(0, 0, draw.getrandbits(44)),
}


def random_column(draw, name):
    """Return a column, its tensor's name, options that suit it, and whether it can stack."""
    form = draw.choice(["scalar"] * 4 + ["list"] * 2 + ["fixed", "struct", "vector"])
    scalar = pa.float64() if form == "vector" else draw.choice(list(SCALARS))
    is_text, options = scalar in (pa.string(), pa.binary()), {}
    step = draw.choice([None, "encode"] + ["normalize"] * (not is_text))
    if form == "vector":
        step = draw.choice([None, "normalize"])
    if step:
        options[step] = True
    if step == "encode":
        options |= draw.choice([{}, {"max_vocabulary": 3}, {"min_count": 2}, {"hash_buckets": 7}])
    if form in ("scalar", "struct") and draw.random() < 0.6:
        options["impute"] = draw.choice(
            ["mode"] + ["mean", "median"] * (step != "encode" and not is_text)
        )
    elif draw.random() < 0.6:
        options["fill"] = "?" if is_text else 1
    if form == "list":
        options |= draw.choice(
            [{}, {"pad": "longest"}, {"pad": 3}, {"pad": 2, "truncate": "start"}]
        )
    may_lack = bool(options.keys() & {"impute", "fill", "encode"})

    def value(row):
        if may_lack and row > 4 and draw.random() < 0.2:
            return None
        if form == "vector":
            return Generator(draw.random()).vector()
        items = [SCALARS[scalar](draw) for _ in range(row % 5 if form == "list" else 2)]
        return {"scalar": items[:1], "struct": [{"p": one} for one in items]}.get(form, [items])[0]

    data_type = {"scalar": scalar, "struct": pa.struct({"p": scalar}), "vector": VECTOR}
    values = pa.array([value(row) for row in range(ROWS)], data_type.get(form, pa.list_(scalar)))
    is_sized = form != "list" or isinstance(options.get("pad"), int)
    can_stack = is_sized and (step or not (is_text or pa.types.is_timestamp(scalar)))
    return values, f"{name}/p" if form == "struct" else name, options, can_stack


def random_case(seed):
    draw, columns, options, stackable = random.Random(seed), {}, {}, []
    for name in draw.sample(NAMES, draw.randint(2, len(NAMES))):
        columns[name], tensor, own, can_stack = random_column(draw, name)
        stackable += [name] * bool(can_stack and draw.random() < 0.5)
        for option, value in own.items():
            options.setdefault(option, {})[tensor] = value
    return pa.table(columns), options | ({"stack": {"group": stackable}} if stackable else {})


def bits(tensor):
    """Return each row as bytes, so that NaN and the sign of zero count too."""
    rows = (
        [row.numpy() for row in tensor] if isinstance(tensor, tf.RaggedTensor) else tensor.numpy()
    )
    return [_row_bits(row, tensor.dtype) for row in rows]


def _row_bits(row, dtype):
    if dtype == tf.string:
        return np.array(row, object).ravel().tolist()
    return np.asarray(row, dtype.as_numpy_dtype).tobytes()


def echo(folder, specs):
    """A model that gives back its inputs."""
    inputs = {f"in{at}": ([None, *spec.shape[1:]], spec.dtype) for at, spec in enumerate(specs)}
    return saved(
        folder, lambda **given: {f"{name}_bytes": one for name, one in given.items()}, **inputs
    )


def as_json(value):
    if isinstance(value, bytes):
        return {"b64": base64.b64encode(value).decode()}
    return float(value) if isinstance(value, Decimal) else value.isoformat()


def on_spark(spark, table, file):
    schema = StructType.fromJson(schema_to_spark(table.schema))
    return spark.read.schema(schema).parquet(str(file))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAN_SEEDS", "18"))))
def test_training_and_scoring_make_the_same_tensors(seed, spark, tmp_path):
    table, options = random_case(seed)
    pq.write_table(table, parquet := tmp_path / "table.parquet")
    rows = [{key: one for key, one in row.items() if one is not None} for row in table.to_pylist()]
    (lines := tmp_path / "table.json").write_text(
        "\n".join(json.dumps(one, default=as_json) for one in rows)
    )
    # Parquet trains on exact doubles, so records must hold those to give the same.
    is_exact = seed % 3 == 0
    write_tfrecord(table, records := tmp_path / "records", doubles="exact" if is_exact else "round")
    files, frame = [parquet, lines, records], on_spark(spark, table, parquet)
    if not is_exact:
        write_tfrecord(table, foreign := tmp_path / "foreign", doubles="round")
        disown(foreign)
        files.append(foreign)
    training = [
        lambda: parquet_batches(parquet, 5, **options),
        lambda: tfrecord_batches(records, 5, **options),
        lambda: spark_batches(frame, 5, doubles="round", **options),
    ][seed % 3]()
    training.plan.save(plan := tmp_path / "plan.json")

    specs = training.element_spec
    expected = {name: [row for batch in training for row in bits(batch[name])] for name in specs}
    model = echo(tmp_path / "model", specs.values())
    scoring = {"plan": plan, "inputs": {f"in{at}": name for at, name in enumerate(specs)}}
    results = {
        "Spark": [row.asDict() for row in spark_tf_predict(frame, model, **scoring).collect()]
    }
    for file in files:
        summary = batch_predict(
            file, model, tmp_path / "out", output_file_format="parquet", **scoring
        )
        assert summary.errors == 0, Path(summary.error_files[0]).read_text()
        results[file.name] = pq.read_table(summary.result_files).to_pylist()
    for route, found in results.items():
        for at, (name, spec) in enumerate(specs.items()):
            given = [_row_bits(row[f"in{at}_bytes"], spec.dtype) for row in found]
            assert given == expected[name], (route, name, training.plan)
