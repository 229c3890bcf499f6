"""Streams to TFRecord, and scoring as a pipeline's stage."""

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler

from oracle import column
from sparktfrecord import (
    TFPredictor,
    TFRecordError,
    keras_inputs,
    spark_batches,
    spark_register_tfrecord,
    stream_write_tfrecord,
)
from sparktfrecord.spark.versions import release


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Nothing was written")
@pytest.mark.parametrize("way", ["function", "format"])
def test_a_replayed_batch_is_written_once(way, spark, tmp_path):
    if way == "format" and release(spark.version) < (4, 1):
        pytest.skip("Python data sources take streams as Arrow from Spark 4.1")
    (inbox := tmp_path / "in").mkdir()
    out = tmp_path / "out"

    def run(checkpoint, *arriving):
        for id in arriving:
            pq.write_table(pa.table({"id": [id, -id], "day": [0, 1]}), inbox / f"{id}.parquet")
        stream = (
            spark.readStream.schema("id long, day long")
            .option("maxFilesPerTrigger", 1)
            .parquet(str(inbox))
        )
        if way == "function":
            query = stream_write_tfrecord(stream, out, checkpoint, partition_by="day")
        else:
            spark_register_tfrecord(spark)
            writer = stream.writeStream.format("tfrecord").option("partitionBy", "day")
            query = writer.option("checkpointLocation", str(checkpoint)).start(str(out))
        query.processAllAvailable()
        query.stop()
        return sorted(column(out, "id"))

    first = tmp_path / "first"
    assert run(first, 1, 2) == [-2, -1, 1, 2]
    # As after a kill between our commit and Spark's.
    for name in ("1", ".1.crc"):
        (first / "commits" / name).unlink()
    assert run(first, 3) == [-3, -2, -1, 1, 2, 3]
    assert len(run(tmp_path / "second")) == 12
    assert {file.suffix for file in out.glob(".*")} == {".json"}


def test_a_stream_is_refused_before_it_starts(spark, tmp_path):
    stream = spark.readStream.format("rate").load()
    with pytest.raises(TFRecordError, match="partition_by"):
        stream_write_tfrecord(stream, tmp_path / "out", tmp_path / "progress", partition_by="nope")
    with pytest.raises(TFRecordError, match="spark_write_tfrecord"):
        stream_write_tfrecord(spark.range(1), tmp_path / "out", tmp_path / "progress")
    assert not spark.streams.active


@pytest.mark.slow
def test_a_pipeline_scores_and_carries_its_model(spark, tmp_path):
    table = spark.range(8).selectExpr("id AS a", "id * 2.5D AS b", "string(id % 2) AS y")
    assembler = VectorAssembler(inputCols=["a", "b"], outputCol="x")
    batches = spark_batches(
        assembler.transform(table), features="x", label="y", normalize=True, shuffle=False
    )
    given = keras_inputs(batches)
    model = keras.Model(given, keras.layers.Dense(2, "softmax")(given["x"]))
    fitted = Pipeline(stages=[assembler, TFPredictor(model, plan=batches)]).fit(table)
    fitted.save(str(tmp_path / "pipeline"))
    expected = model.predict(batches, verbose=0)[:, 1]
    for pipeline in (fitted, PipelineModel.load(str(tmp_path / "pipeline"))):
        scored = pipeline.transform(table)
        assert scored.columns == fitted.transform(table).columns
        assert np.allclose([row.probability_1 for row in scored.collect()], expected, 1e-5)
