"""Scoring as a stage of a Spark ML pipeline: a transformer for PySpark, and SQL for the JVM."""

import hashlib
import os
from collections.abc import Iterable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml import Transformer
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame, SparkSession

from sparktfrecord.arguments import count, names
from sparktfrecord.errors import SetupError
from sparktfrecord.features.plan_file import as_plan, dump_plan
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.binding import Inputs
from sparktfrecord.predict.export import copy_file
from sparktfrecord.predict.matching import Matching
from sparktfrecord.predict.model import model_files, prepare_model
from sparktfrecord.predict.scorer import Scorer
from sparktfrecord.schema.types import logical_type
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import has_arrow_functions
from sparktfrecord.spark.models import ship
from sparktfrecord.spark.predict import scoring_function, spark_tf_predict
from sparktfrecord.spark.session import backquoted
from sparktfrecord.spark.settings import spark_resolver
from sparktfrecord.spark.versions import release

_MODEL, _PLAN = "model", "plan.json"


class TFPredictor(Transformer, MLWritable, MLReadable["TFPredictor"]):
    """A pipeline stage that does what `spark_tf_predict()` does, and takes its arguments.

    Saving it saves the model and the plan too, so it works as it is in a new session.
    """

    def __init__(
        self,
        model: Any,
        inputs: Inputs = None,
        *,
        plan: Any = None,
        signature_name: str | None = None,
        tags: str | Iterable[str] = "serve",
        batch_size: int | None = None,
        op_libraries: str | Iterable[str] | None = None,
        prefix: str = "",
    ) -> None:
        super().__init__()
        self.model, self.inputs = model, inputs
        is_kept = plan is None or plan is False or isinstance(plan, str | os.PathLike)
        self.plan = plan if is_kept else as_plan(plan)
        self.options: dict[str, Any] = {
            "signature_name": signature_name,
            "tags": tags if isinstance(tags, str) else list(tags),
            "batch_size": batch_size,
            "op_libraries": names("op_libraries", op_libraries),
            "prefix": prefix,
        }

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return spark_tf_predict(dataset, self.model, self.inputs, plan=self.plan, **self.options)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader["TFPredictor"]:
        return _Reader()


class _Writer(MLWriter):
    def __init__(self, stage: TFPredictor) -> None:
        super().__init__()
        self._stage = stage

    def saveImpl(self, path: str) -> None:
        stage, resolver, options = (
            self._stage,
            spark_resolver(self.sparkSession),
            self._stage.options,
        )
        model = prepare_model(
            stage.model,
            options["tags"],
            options["signature_name"],
            resolver,
            options["op_libraries"],
        )
        matching = Matching(model, stage.plan, stage.inputs, resolver)
        # A Keras model's inputs have other names once it is only a SavedModel.
        feeds = (
            matching.scorer(matching.likely_schema(), None).feeds
            if model.signature.is_ordered
            else None
        )
        inputs = (
            {one.port.key: [column.name for column in one.columns] for one in feeds}
            if feeds
            else matching.inputs
        )
        saved = options | {"inputs": inputs, "has_plan": matching.plan is not None}
        DefaultParamsWriter.saveMetadata(stage, path, _context(self), paramMap=saved)
        folder, copy = resolver.one(path, for_writing=True), Resolver().one(model.folder)
        for file in model_files(copy):
            (target := folder / _MODEL / file.relative_to(copy)).parent.make_folder()
            copy_file(file, target)
        if matching.plan is not None:
            (folder / _PLAN).write_bytes(dump_plan(matching.plan))


class _Reader(MLReader[TFPredictor]):
    def load(self, path: str) -> TFPredictor:
        metadata = DefaultParamsReader.loadMetadata(path, _context(self))
        options = metadata["paramMap"]
        plan = options.pop("has_plan") and f"{path}/{_PLAN}"
        stage = TFPredictor(f"{path}/{_MODEL}", plan=plan, **options)
        return stage._resetUid(metadata["uid"])


def _context(owner: MLReader[Any] | MLWriter) -> Any:
    """What Spark's helpers take changed with version 4."""
    spark = owner.sparkSession
    return spark if release(spark.version) >= (4, 0) else spark.sparkContext


def scoring_statement(
    spark: SparkSession,
    model: Any,
    inputs: Inputs,
    *,
    plan: Any,
    signature_name: str | None,
    tags: str | Iterable[str],
    batch_size: int | None,
    op_libraries: str | Iterable[str] | None,
    prefix: str,
) -> str:
    """Register the model as a function of the session, and return a `SQLTransformer`'s SQL."""
    if not has_arrow_functions():
        raise SetupError(
            f"Scoring as a stage of a pipeline needs Spark 4.1, not {spark.version}. Call "
            "spark_tf_predict() on the pipeline's result."
        )
    batch_size = None if batch_size is None else count("batch_size", batch_size)
    with short_errors():
        resolver = spark_resolver(spark)
        prepared = prepare_model(model, tags, signature_name, resolver, op_libraries)
        matching = Matching(prepared, plan, inputs, resolver)
        columns = matching.likely_schema()
        results = matching.scorer(columns, batch_size).schema
        identity = (
            prepared.key,
            matching.plan and dump_plan(matching.plan),
            inputs,
            signature_name,
            tags,
        )
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        # In a new session, all that Spark's error shows is this name.
        name = f"call_ft_tf_predict_again_as_before_to_define_model_{digest}"
        scorer_for = partial(_scorer_for, matching, batch_size)
        spark.udf.register(
            name, scoring_function(scorer_for, columns.names, results, ship(spark, prepared))
        )
    added = ", ".join(
        f"{name}.{backquoted(one)} AS {backquoted(prefix + one)}" for one in results.names
    )
    arguments = ", ".join(map(backquoted, columns.names))
    scored = f"SELECT *, {name}({arguments}) AS {name} FROM __THIS__"
    return f"SELECT * EXCEPT ({name}), {added} FROM ({scored})"


def _scorer_for(matching: Matching, batch_size: int | None, schema: pa.Schema) -> Scorer:
    logical = pa.schema((one.name, logical_type(one.type, one.name)) for one in schema)
    return matching.scorer(logical, batch_size)
