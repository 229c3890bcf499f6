"""`batch_predict()`: the file-to-file job of Kubeflow batch-predict."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from sparktfrecord.arguments import choice, count, import_extra, names
from sparktfrecord.files.uris import PathLike, Paths
from sparktfrecord.predict.binding import Inputs, bind
from sparktfrecord.predict.inputs import open_input
from sparktfrecord.predict.job import InProcess, Summary, run_job
from sparktfrecord.predict.model import not_tensorflow, prepare_model
from sparktfrecord.predict.results import PARQUET, RESULT_FORMATS
from sparktfrecord.predict.scorer import Scorer
from sparktfrecord.tfrecord.listing import list_shards


def batch_predict(
    input_file_patterns: Paths,
    model_dir: Any,
    output_result_prefix: PathLike,
    output_error_prefix: PathLike | None = None,
    *,
    input_file_format: str | None = None,
    output_file_format: str = "json",
    key_columns: str | Iterable[str] | None = None,
    inputs: Inputs = None,
    signature_name: str | None = None,
    tags: str | Iterable[str] = "serve",
    batch_size: int | None = None,
    num_gpus: int = 0,
    framework: str = "tensorflow",
    master: Any = None,
    progress: bool | None = None,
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
        input_file_format: "json", "tfrecord", "tfrecord_gzip" or "parquet". By default the
            first file's bytes tell.
        output_file_format: "json", "csv" or "parquet".
        key_columns: Input columns to carry through to the results.
        num_gpus: The GPUs to use; on Spark, that each task must have.
        framework: Only "tensorflow".
        master: A Spark master's URL, or a session, to run on. By default, this process.
        progress: Show a bar for a long job. By default, on a terminal only.

    The other arguments are those of `spark_tf_predict()`.
    """
    if framework.lower() != "tensorflow":
        raise not_tensorflow(framework)
    result_format = choice("output_file_format", output_file_format, RESULT_FORMATS)
    batch_size = None if batch_size is None else count("batch_size", batch_size)
    num_gpus, keys = count("num_gpus", num_gpus, minimum=0), names("key_columns", key_columns)
    with ExitStack() as stack:
        place = (
            InProcess(progress) if master is None else _on_spark(master, num_gpus, progress, stack)
        )
        resolver = place.resolver
        model = prepare_model(model_dir, tags, signature_name, resolver)
        shards = list_shards(resolver.all(_split_patterns(input_file_patterns)))
        given = open_input(shards, input_file_format, model.signature, inputs, keys)
        feeds = bind(model.signature, given.schema, inputs)
        scorer = Scorer(model.signature, feeds, batch_size, squeezes=result_format == PARQUET)
        prefixes = (output_result_prefix, output_error_prefix)
        return run_job(place, given, scorer, model, num_gpus, result_format, *prefixes)


def _split_patterns(patterns: Paths) -> Paths:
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
