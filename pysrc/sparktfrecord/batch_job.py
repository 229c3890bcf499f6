"""`batch_predict()`: the file-to-file job of Kubeflow batch-predict."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import choice, count, import_extra, names, quoted
from sparktfrecord.errors import ArgumentError, RecordError, SchemaError
from sparktfrecord.files.uris import PathLike, Paths, Resolver
from sparktfrecord.predict.binding import Inputs
from sparktfrecord.predict.inputs import Input, input_listing, open_input
from sparktfrecord.predict.job import Outcome, Scoring
from sparktfrecord.predict.matching import Matching
from sparktfrecord.predict.model import Model, not_tensorflow, prepare_model
from sparktfrecord.predict.results import (
    CSV,
    PARQUET,
    RESULT_FORMATS,
    RESULT_SUFFIXES,
    TFRECORD,
    ShardedOutput,
    csv_header,
)
from sparktfrecord.predict.runtime import Runner
from sparktfrecord.progress import progress_bar
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.types import is_wide_number
from sparktfrecord.sources.opening import Reading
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


def batch_predict(
    input_file_patterns: Paths,
    model_dir: Any,
    output_result_prefix: PathLike,
    output_error_prefix: PathLike | None = None,
    *,
    input_file_format: str | None = None,
    output_file_format: str = "json",
    escape_formulas: bool = True,
    key_columns: str | Iterable[str] | None = None,
    filter: Any = None,
    split: str | Iterable[str] | None = None,
    schema: Any = None,
    inputs: Inputs = None,
    plan: Any = None,
    signature_name: str | None = None,
    tags: str | Iterable[str] = "serve",
    batch_size: int | None = None,
    op_libraries: str | Iterable[str] | None = None,
    num_gpus: int = 0,
    framework: str = "tensorflow",
    master: Any = None,
    progress: bool | None = None,
    filesystem: Any = None,
) -> Summary:
    """Score files with a model, and write the results to files.

    A bad record goes to the error files, as a JSON line with its source, position and reason,
    and the rest of its batch is still scored. If every record fails, so does the job.

    Args:
        input_file_patterns: Files, folders or globs: several, or in one string with commas.
        model_dir: Any model that `spark_tf_predict()` takes.
        output_result_prefix: Results go to `<prefix>-00000-of-0000N`, in place of earlier ones.
        output_error_prefix: The same for errors. By default `<result prefix>_errors`, written
            only if there are any.
        input_file_format: "json", "csv", "tfrecord", "tfrecord_gzip" or "parquet". By default the
            first file's bytes tell, and for CSV its name.
        output_file_format: "json", "csv", "parquet" or "tfrecord".
        escape_formulas: In CSV, put "'" before text that a spreadsheet would run as a formula.
            Turn this off to join on keys that start with "-", "+", "=" or "@".
        key_columns: Input columns to carry through to the results.
        filter, split, schema: As in `read_tfrecord()`. Rows that they leave out are not counted.
        num_gpus: The GPUs to use; on Spark, that each task must have.
        framework: Only "tensorflow".
        master: A Spark master's URL, or a session, to run on. By default, this process.
        progress: Show a bar for a long job. By default, on a terminal only.
        filesystem: A pyarrow or fsspec file system that the inputs, the model and the results
            are on. Start a path with "file:" for one that is on this machine instead.

    The other arguments are those of `spark_tf_predict()`.
    """
    if framework.lower() != "tensorflow":
        raise not_tensorflow(framework)
    result_format = choice("output_file_format", output_file_format, RESULT_FORMATS)
    batch_size = None if batch_size is None else count("batch_size", batch_size)
    num_gpus, keys = count("num_gpus", num_gpus, minimum=0), names("key_columns", key_columns)
    with ExitStack() as stack:
        place = (
            _InProcess(progress) if master is None else _on_spark(master, num_gpus, progress, stack)
        )
        resolver = place.resolver.on(filesystem)
        model = prepare_model(model_dir, tags, signature_name, resolver, op_libraries)
        matching = Matching(model, plan, inputs, place.resolver)
        reading = Reading(
            schema, filter=filter, split=split, filesystem=filesystem, resolver=place.resolver
        )
        listing = input_listing(split_patterns(input_file_patterns), input_file_format, reading)
        given = open_input(listing, reading, matching, keys)
        scorer = matching.scorer(given.schema, batch_size, result_format in (PARQUET, TFRECORD))
        if result_format == TFRECORD:
            _refuse_rounded_keys(given)
        if clashes := [key for key in given.keys if key in scorer.schema.names]:
            raise SchemaError(
                f"The key {quoted(clashes)} has the same name as an output of the model. "
                "Leave it out of `key_columns`, or rename one of them."
            )
        stored = set(given.source.schema.names)
        columns = dict.fromkeys(
            [*given.keys.values(), *(name for name in scorer.columns if name in stored)]
        )
        source = given.source.select(list(columns))

        target = resolver.one(output_result_prefix, for_writing=True)
        error_target = target.parent / f"{target.name}_errors"
        if output_error_prefix:
            error_target = resolver.one(output_error_prefix, for_writing=True)
        results, errors = (
            ShardedOutput(target, RESULT_SUFFIXES[result_format]),
            ShardedOutput(error_target),
        )
        if error_target == target or any(
            output.would_replace(file)
            for output in (results, errors)
            for file in {split.location for split in source.splits}
        ):
            raise ArgumentError(
                "Inputs, results and errors would share files. Change `output_result_prefix` "
                "or `output_error_prefix`."
            )
        with results, errors:
            scoring = Scoring(
                source,
                given.keys,
                scorer,
                result_format,
                escape_formulas,
                results.staging,
                errors.staging,
            )
            outcomes = place.score(
                scoring, model, num_gpus, source.tasks(place.count, _TASK_BYTES) or [[]]
            )
            return _published(outcomes, scoring, results, errors, bool(output_error_prefix))


def _refuse_rounded_keys(given: Input) -> None:
    for key, name in given.keys.items():
        features = Column(key, given.source.schema.field(name).type).features
        if any(is_wide_number(feature.type) for feature in features):
            raise SchemaError(
                f'The key "{key}" holds doubles or decimals, which TFRecord results would round. '
                'Use a key of whole numbers or text, or the output format "parquet".'
            )


def split_patterns(patterns: Paths) -> Paths:
    """Split at commas, but not inside a glob's braces or a name that exists."""
    if not isinstance(patterns, str) or "," not in patterns:
        return patterns
    if os.path.exists(patterns):  # noqa: PTH110 (a name that is too long is just absent)
        return patterns
    return [part.strip() for part in re.split(r",(?![^{]*\})", patterns) if part.strip()]


def _on_spark(master: Any, gpus: int, progress: bool | None, stack: ExitStack) -> Any:
    import_extra("pyspark", "spark")
    from sparktfrecord.spark.models import OnSpark, session_for

    return OnSpark(stack.enter_context(session_for(master, gpus)), progress)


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
    header = (
        csv_header(scoring.schema, scoring.escapes_formulas)
        if scoring.result_format == CSV
        else None
    )
    result_files: list[str] = []
    # Inside the errors' commit, so that a failure leaves the old files of both.
    error_files = errors.publish(
        staged_errors, before_commit=lambda: result_files.extend(results.publish(staged, header))
    )
    return Summary(scored + failed, scored, failed, result_files, error_files)


class _InProcess(Workers):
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
            raise ArgumentError(
                f"`num_gpus` is {gpus}, but TensorFlow finds {found} GPUs here. Lower "
                "it, or install TensorFlow's GPU build."
            )
        runner = Runner(str(model.folder), model.signature, gpu_count=gpus)
        with progress_bar("Scoring", "records", None, self._progress) as bar:

            def advance(records: int) -> None:
                self.stop_if_abandoned()
                bar.update(records)

            return self.map(lambda task: scoring.run(runner, task, advance), tasks)
