"""The batch job, wherever it runs: its tasks, and publishing their results and errors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import import_extra, quoted
from sparktfrecord.errors import ArgumentError, PathError, RecordError, SchemaError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.predict.inputs import Input
from sparktfrecord.predict.job_task import Outcome, Scoring
from sparktfrecord.predict.model import Model
from sparktfrecord.predict.results import CSV, RESULT_SUFFIXES, csv_header
from sparktfrecord.predict.runtime import Runner
from sparktfrecord.predict.scorer import Scorer
from sparktfrecord.progress import progress_bar
from sparktfrecord.tfrecord.transaction import Transaction
from sparktfrecord.threads import Workers

_TASK_BYTES = 512 << 20


@dataclass(frozen=True)
class Summary:
    """`inputs` is always `results` plus `errors`."""

    inputs: int
    results: int
    errors: int
    result_files: list[str]
    error_files: list[str]

    def __str__(self) -> str:
        return f"{self.inputs:,} inputs: {self.results:,} results, {self.errors:,} errors"


class ShardedOutput(Transaction):
    def __init__(self, prefix: Location, suffix: str = "") -> None:
        super().__init__(prefix, is_folder=False)
        self._suffix = suffix
        self._own_name = re.compile(
            rf"{re.escape(prefix.name)}(-\d{{5,}}-of-\d{{5,}}(\.csv|\.parquet)?|_header\.csv)"
        )

    def would_replace(self, file: Location) -> bool:
        return file.parent == self.folder and bool(self._own_name.fullmatch(file.name))

    def publish(
        self,
        staged: Sequence[str],
        header: bytes | None = None,
        before_commit: Callable[[], object] | None = None,
    ) -> list[str]:
        """Return the shards' paths."""
        if not set(staged) <= self.staged_sizes().keys():
            raise PathError(
                f"Files that tasks wrote for {self.target} are missing, so none was published. "
                "Executors and the driver must share that storage."
            )
        prefix = self.target.name
        files = {
            f"{prefix}-{index:05}-of-{len(staged):05}{self._suffix}": name
            for index, name in enumerate(staged)
        }
        paths = [str(self.folder / name) for name in files]
        if header is not None:
            (self.staging / "header").write_bytes(header)
            files[f"{prefix}_header.csv"] = "header"
        with self.turn() as names:
            old = [name for name in names if self._own_name.fullmatch(name)]
            self.commit_in_place(files, old, before_commit=before_commit)
        return paths


def run_job(
    place: Any,
    given: Input,
    scorer: Scorer,
    model: Model,
    gpus: int,
    result_format: str,
    result_prefix: PathLike,
    error_prefix: PathLike | None,
) -> Summary:
    """`place` is an `InProcess`, or its like on Spark."""
    if clashes := [key for key in given.keys if key in scorer.schema.names]:
        raise SchemaError(f"The model has an output named as the key {quoted(clashes)} is.")
    stored = set(given.source.schema.names)
    columns = dict.fromkeys([*given.keys.values(), *filter(stored.__contains__, scorer.columns)])
    source = given.source.select(list(columns))

    target = place.resolver.one(result_prefix, for_writing=True)
    error_target = target.parent / f"{target.name}_errors"
    if error_prefix:
        error_target = place.resolver.one(error_prefix, for_writing=True)
    results, errors = (
        ShardedOutput(target, RESULT_SUFFIXES[result_format]),
        ShardedOutput(error_target),
    )
    if error_target == target or any(
        output.would_replace(file)
        for output in (results, errors)
        for file in {split.location for split in source.splits}
    ):
        raise ArgumentError("Inputs, results and errors would share files. Change a prefix.")
    with results, errors:
        scoring = Scoring(
            source, given.keys, scorer, result_format, results.staging, errors.staging
        )
        outcomes = place.score(scoring, model, gpus, source.tasks(place.count, _TASK_BYTES) or [[]])
        return _published(outcomes, scoring, results, errors, bool(error_prefix))


def _published(
    outcomes: list[Outcome],
    scoring: Scoring,
    results: ShardedOutput,
    errors: ShardedOutput,
    always_writes_errors: bool,
) -> Summary:
    staged = [outcome.name for outcome in outcomes]
    scored, failed = sum(one.results for one in outcomes), sum(one.errors for one in outcomes)
    staged_errors = staged if failed or always_writes_errors else []
    if failed and not scored:
        first = next(outcome.first_error for outcome in outcomes if outcome.errors)
        raise RecordError(
            f"All {failed:,} records failed, starting with {first} "
            f"See {errors.publish(staged_errors)[0]}."
        )
    header = csv_header(scoring.schema) if scoring.result_format == CSV else None
    result_files: list[str] = []
    # Inside the errors' commit, so that a failure leaves the old files of both.
    error_files = errors.publish(
        staged_errors, before_commit=lambda: result_files.extend(results.publish(staged, header))
    )
    return Summary(scored + failed, scored, failed, result_files, error_files)


class InProcess(Workers):
    """Two tasks at a time, so that one reads and writes while the other has the model."""

    def __init__(self, progress: bool | None) -> None:
        super().__init__(min(2, pa.cpu_count()))
        self.resolver, self._progress = Resolver(), progress

    def score(self, scoring: Scoring, model: Model, gpus: int, tasks: list[Any]) -> list[Outcome]:
        found = (
            len(import_extra("tensorflow", "tensorflow").config.list_physical_devices("GPU"))
            if gpus
            else 0
        )
        if found < gpus:
            raise ArgumentError(f"`num_gpus` is {gpus}, but TensorFlow finds {found} GPUs here.")
        runner = Runner(str(model.folder), model.signature, gpu_count=gpus)
        with progress_bar("Scoring", "records", None, self._progress) as bar:

            def advance(records: int) -> None:
                self.stop_if_abandoned()
                bar.update(records)

            return self.map(lambda task: scoring.run(runner, task, advance), tasks)
