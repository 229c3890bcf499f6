"""Getting a model to executors and running it there, for a table or for the batch job."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import SparkFiles, TaskContext
from pyspark.sql import SparkSession

from sparktfrecord.errors import ArgumentError, ModelError
from sparktfrecord.predict.job import Outcome, Scoring
from sparktfrecord.predict.model import Model
from sparktfrecord.predict.runtime import OnGpus, Runner
from sparktfrecord.predict.signature import Signature
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import is_classic
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.session import once_per_session, prepare
from sparktfrecord.spark.settings import spark_resolver


@dataclass(frozen=True)
class ShippedModel:
    archive: str
    signature: Signature
    needs_gpus: bool = False

    def runner(self) -> Runner | OnGpus:
        """Call this inside a task."""
        task = TaskContext.get()
        assert task is not None
        gpus = tuple(task.resources()["gpu"].addresses) if "gpu" in task.resources() else ()
        if self.needs_gpus and not gpus:
            raise ModelError(
                "GPUs were asked for, but Spark assigned this task none. Set "
                "spark.executor.resource.gpu.amount and spark.task.resource.gpu.amount."
            )
        runner = Runner(SparkFiles.get(self.archive), self.signature, task.cpus(), len(gpus))
        return OnGpus(runner, gpus) if gpus else runner


def ship(spark: SparkSession, model: Model, needs_gpus: bool = False) -> ShippedModel:
    """Send the model through Spark's own file server, once, so that no shared disk is needed."""
    prepare(spark)
    archive = model.folder.with_name(f"model-{model.key}.zip")
    once_per_session(spark, archive.name, partial(_send, model, archive))
    return ShippedModel(archive.name, model.signature, needs_gpus)


def _send(model: Model, archive: Path, spark: SparkSession) -> None:
    if not archive.exists():
        shutil.make_archive(str(archive.with_suffix("")), "zip", model.folder)
    if is_classic(spark):
        spark.sparkContext.addArchive(str(archive))
    else:
        spark.addArtifacts(str(archive), archive=True)


@contextlib.contextmanager
def session_for(master: Any, gpus: int) -> Iterator[SparkSession]:
    """Yield the session given, or one on the master given, which then ends with the job."""
    running = SparkSession.getActiveSession() if isinstance(master, str) else master
    with short_errors():
        if running is not None:
            if (
                isinstance(master, str)
                and is_classic(running)
                and running.sparkContext.master != master
            ):
                raise ArgumentError(
                    f'A Spark session on another master than "{master}" is running. '
                    "Pass that session as `master`, or stop it."
                )
            yield running
            return
        builder = SparkSession.Builder().appName("sparktfrecord predict")
        builder = builder.remote(master) if master.startswith("sc://") else builder.master(master)
        if gpus and not master.startswith(("local", "sc://")):
            for holder in ("executor", "task"):
                builder = builder.config(f"spark.{holder}.resource.gpu.amount", str(gpus))
        spark = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
        try:
            yield spark
        finally:
            spark.stop()


class OnSpark(SparkWorkers):
    def __init__(self, spark: SparkSession, progress: bool | None) -> None:
        super().__init__(spark, "Scoring", progress)
        self.resolver = spark_resolver(spark)

    def score(self, scoring: Scoring, model: Model, gpus: int, tasks: list[Any]) -> list[Outcome]:
        return self.map(partial(_run, scoring, ship(self._spark, model, gpus > 0)), tasks)


def _run(scoring: Scoring, model: ShippedModel, task: list[Any]) -> Outcome:
    return scoring.run(model.runner(), task, lambda records: None)
