"""The batch job's tasks on Spark's executors."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from sparktfrecord.errors import ArgumentError
from sparktfrecord.predict.job_task import Outcome, Scoring
from sparktfrecord.predict.model import Model
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import is_classic
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.models import ShippedModel, ship
from sparktfrecord.spark.settings import spark_resolver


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
