"""Getting a model to executors and running it there, for a table or for the batch job."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from pyspark import SparkFiles, TaskContext
from pyspark.sql import SparkSession

from sparktfrecord.errors import ArgumentError, ModelError
from sparktfrecord.predict.job import Outcome, Scoring
from sparktfrecord.predict.model import Model
from sparktfrecord.predict.runtime import MODELS_KEPT, OnGpus, Runner
from sparktfrecord.predict.signature import Signature
from sparktfrecord.spark.failures import short_errors
from sparktfrecord.spark.internals import is_classic
from sparktfrecord.spark.jobs import SparkWorkers
from sparktfrecord.spark.session import once_per_session, prepare
from sparktfrecord.spark.settings import spark_resolver

# The broadcast of each model's folder, and the context that has it.
_broadcasts: dict[Path, tuple[Any, Any]] = {}


@dataclass(frozen=True)
class ShippedModel:
    # The model's key, or on Spark Connect the name of its archive.
    name: str
    signature: Signature = field(compare=False)
    needs_gpus: bool = field(default=False, compare=False)
    broadcast: Any = field(default=None, compare=False)

    @cached_property
    def _copy(self) -> Any:
        """A task keeps its copy, even if it runs more models than a worker keeps."""
        return _kept_copy(self)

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
        folder = SparkFiles.get(self.name) if self.broadcast is None else self._copy.name
        runner = Runner(folder, self.signature, task.cpus(), len(gpus))
        return OnGpus(runner, gpus) if gpus else runner


@lru_cache(MODELS_KEPT)
def _kept_copy(model: ShippedModel) -> Any:
    return model.broadcast.value


@dataclass(frozen=True)
class _Packed:
    """Pickles as a folder's files, and unpickles as a copy that goes when it is dropped."""

    folder: Path

    def __reduce__(self) -> tuple[Any, ...]:
        files = (file for file in self.folder.rglob("*") if file.is_file())
        return _unpacked, (
            {one.relative_to(self.folder).as_posix(): one.read_bytes() for one in files},
        )


def _unpacked(files: dict[str, bytes]) -> Any:
    copy = tempfile.TemporaryDirectory(prefix="model-", dir=SparkFiles.getRootDirectory())
    for name, content in files.items():
        (file := Path(copy.name, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return copy


def ship(spark: SparkSession, model: Model, needs_gpus: bool = False) -> ShippedModel:
    """Send the model through Spark, once, so that no shared disk is needed.

    Spark removes a broadcast when no table uses it any more, but keeps an archive for good.
    """
    prepare(spark)
    if not is_classic(spark):
        name = f"model-{model.key}.zip"
        once_per_session(spark, name, partial(_upload, model, name))
        return ShippedModel(name, model.signature, needs_gpus)
    context = spark.sparkContext
    for folder, (owner, _) in list(_broadcasts.items()):
        if owner is not context or not folder.exists():
            _broadcasts.pop(folder, None)
    if model.folder not in _broadcasts:
        _broadcasts[model.folder] = context, context.broadcast(_Packed(model.folder))
    return ShippedModel(model.key, model.signature, needs_gpus, _broadcasts[model.folder][1])


def _upload(model: Model, name: str, spark: SparkSession) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        archive = shutil.make_archive(f"{scratch}/{Path(name).stem}", "zip", model.folder)
        spark.addArtifacts(archive, archive=True)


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
