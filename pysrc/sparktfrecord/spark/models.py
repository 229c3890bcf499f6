"""Getting a model to executors, and running it there with the task's cores and GPUs."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyspark import SparkFiles, TaskContext
from pyspark.sql import SparkSession

from sparktfrecord.errors import ModelError
from sparktfrecord.predict.model import Model
from sparktfrecord.predict.runtime import OnGpus, Runner
from sparktfrecord.predict.signature import Signature
from sparktfrecord.spark.internals import is_classic
from sparktfrecord.spark.session import once_per_session, prepare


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
