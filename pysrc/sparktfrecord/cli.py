"""The `sparktfrecord` command. Each subcommand imports only what it needs."""

import functools
import json
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any

import typer

import sparktfrecord
from sparktfrecord.arguments import comma_separated, count, one_or_several
from sparktfrecord.errors import ArgumentError, SetupError, TFRecordError, TFRecordWarning
from sparktfrecord.formatting import aligned, clipped

EXIT_FAILED, EXIT_USAGE, EXIT_SETUP = 1, 2, 3
_CELL_WIDTH = 40

app = typer.Typer(
    help="Inspect, convert and score TFRecord files. Exit codes: 0 done, 1 bad data or a failed "
    "job, 2 wrong usage, 3 a missing library.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def option(*spellings: str, help: str, **settings: Any) -> Any:
    return typer.Option(*spellings, help=help, show_default=False, **settings)


PathList = Annotated[list[str], typer.Argument(help="Files, folders or globs; local or URIs.")]
AsJson = Annotated[bool, option("--json", help="Print JSON.")]
RecordType = Annotated[str | None, option(help="Example, SequenceExample or ByteArray.")]
Schema = Annotated[str | None, option(help="A DDL string or a TensorFlow Metadata file.")]
Columns = Annotated[str | None, option(help="The columns to take, with commas between.")]
OnError = Annotated[str, option(help="At damage, stop (the default) or skip.")]
Filter = Annotated[str | None, option("--filter", help="Keep the rows for which this SQL is true.")]
Subset = Annotated[str | None, option("--split", help="A split such as train, several, or all.")]
Decode = Annotated[list[str] | None, option(help="COLUMN=image, =tensor or =DTYPE; repeat it.")]
Shapes = Annotated[list[str] | None, option(help="COLUMN=SIZE,... with -1 for any; repeat it.")]


def tensor_options(decode: list[str] | None, shapes: list[str] | None) -> dict[str, Any]:
    def pairs(texts: list[str] | None) -> dict[str, str]:
        return {name: value for name, _, value in (text.rpartition("=") for text in texts or ())}

    try:
        sizes = {name: list(map(int, text.split(","))) for name, text in pairs(shapes).items()}
    except ValueError:
        raise ArgumentError(
            "--shapes must be a column and its sizes, as in image=224,224."
        ) from None
    return {"decode": pairs(decode), "shapes": sizes}


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a subcommand whose errors and warnings are single lines."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", TFRecordWarning)
            warnings.showwarning = lambda message, *_: typer.echo(f"Warning: {message}", err=True)
            try:
                function(**arguments)
            except TFRecordError as error:
                typer.echo(f"Error: {error}", err=True)
                codes = {ArgumentError: EXIT_USAGE, SetupError: EXIT_SETUP}
                raise typer.Exit(codes.get(type(error), EXIT_FAILED)) from None

    return app.command()(run)


@command
def info(
    paths: PathList,
    record_type: RecordType = None,
    split: Subset = None,
    on_error: OnError = "stop",
    as_json: AsJson = False,
) -> None:
    """Count files and records, and show each feature's type, shape and share missing."""
    found = sparktfrecord.tfrecord_info(
        paths, record_type, split=one_or_several(split), on_error=on_error
    )
    typer.echo(json.dumps(asdict(found)) if as_json else found)


@command
def head(
    paths: PathList,
    rows: Annotated[int, option("-n", "--rows", help="How many rows; 10 by default.")] = 10,
    columns: Columns = None,
    condition: Filter = None,
    split: Subset = None,
    decode: Decode = None,
    shapes: Shapes = None,
    schema: Schema = None,
    record_type: RecordType = None,
    on_error: OnError = "stop",
    as_json: AsJson = False,
) -> None:
    """Print the first rows: as a table, or with --json as JSON Lines."""
    from sparktfrecord.predict.results import json_lines, json_values
    from sparktfrecord.sources.opening import Reading, open_files
    from sparktfrecord.sources.presentation import Presentation

    reading = Reading(
        schema, record_type, comma_separated(columns), on_error, condition, one_or_several(split)
    )
    source = open_files(paths, reading)
    shown = Presentation(source, **tensor_options(decode, shapes), as_lists=True)
    with source.naming_records():
        batches = list(shown.of(source.stream(count("rows", rows, minimum=0))))
    if as_json:
        typer.echo(b"".join(map(json_lines, batches)), nl=False)
        return
    cells = [
        [name, *(cell for batch in batches for cell in json_values(batch[name]).to_pylist())]
        for name in shown.schema.names
    ]
    cells = [[clipped(cell, _CELL_WIDTH) for cell in column] for column in cells]
    for line in aligned(list(zip(*cells, strict=True))):
        typer.echo(line)


@command
def stats(
    paths: PathList,
    columns: Columns = None,
    condition: Filter = None,
    split: Subset = None,
    compare_to: Annotated[str | None, option(help="Other files, to show drift from.")] = None,
    output: Annotated[
        str | None, option("-o", "--output", help="Save as TensorFlow Metadata; .pb is binary.")
    ] = None,
    schema: Schema = None,
    on_error: OnError = "stop",
    as_json: AsJson = False,
) -> None:
    """Sum up each feature of TFRecord, Parquet, CSV or JSON Lines files."""
    found = sparktfrecord.tfrecord_stats(
        paths,
        output,
        columns=comma_separated(columns),
        compare_to=compare_to,
        filter=condition,
        split=one_or_several(split),
        schema=schema,
        on_error=on_error,
    )
    figures = {"rows": found.rows, "features": found.table.to_pylist()}
    typer.echo(json.dumps(figures) if as_json else found)


@command
def verify(paths: PathList, record_type: RecordType = None, as_json: AsJson = False) -> None:
    """Check every checksum, and that every record parses. Exit with 1 if any is damaged."""
    from sparktfrecord.local.info import verify_tfrecord

    report = verify_tfrecord(paths, record_type)
    typer.echo(json.dumps(asdict(report)) if as_json else report)
    if report.problems:
        raise typer.Exit(EXIT_FAILED)


@command
def schema(
    paths: PathList,
    output: Annotated[str | None, option("-o", "--output", help="Save it; .pb is binary.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print or save the TensorFlow Metadata schema."""
    from sparktfrecord.schema.metadata import dump_metadata, json_format

    found = sparktfrecord.tfrecord_schema(paths, output)
    if as_json:
        typer.echo(json_format.MessageToJson(found, preserving_proto_field_name=True))
    elif output is None:
        typer.echo(dump_metadata(found, as_text=True), nl=False)


@command
def convert(
    sources: PathList,
    target: Annotated[
        str, typer.Argument(help="A folder, or one .tfrecord[.gz] or .parquet file.")
    ],
    mode: Annotated[
        str, option(help="error (the default), overwrite, overwrite_partitions, append or ignore.")
    ] = "error",
    columns: Columns = None,
    condition: Filter = None,
    split: Subset = None,
    decode: Decode = None,
    shapes: Shapes = None,
    file_column: Annotated[
        str | None, option(help="The column that names each sample's file.")
    ] = None,
    file_values: Annotated[
        str | None, option(help="The columns to load from those files; by default their bytes.")
    ] = None,
    file_root: Annotated[str | None, option(help="Where those names start.")] = None,
    record_type: RecordType = None,
    compression: Annotated[str | None, option(help="For TFRecord: none, gzip or zlib.")] = None,
    partition_by: Annotated[str | None, option(help="For TFRecord: columns for folders.")] = None,
    max_records_per_file: Annotated[
        int | None, option(help="For TFRecord: the most records in one shard.")
    ] = None,
    doubles: Annotated[
        str | None, option(help="For TFRecord: check, round or exact; or COLUMN=exact,...")
    ] = None,
    vectors: Annotated[str | None, option(help="For TFRecord: dense or sparse.")] = None,
    unsigned: Annotated[str | None, option(help="For TFRecord: check or bits.")] = None,
    schema: Schema = None,
    on_error: OnError = "stop",
    as_json: AsJson = False,
) -> None:
    """Convert TFRecord, Parquet, CSV, JSON Lines or per-sample files to TFRecord or Parquet."""
    from sparktfrecord.local.convert import convert_files
    from sparktfrecord.sources.opening import Reading

    writing = {
        "compression": compression,
        "partition_by": comma_separated(partition_by),
        "max_records_per_file": max_records_per_file,
        "doubles": doubles,
        "vectors": vectors,
        "unsigned": unsigned,
    }
    given = {name: value for name, value in writing.items() if value is not None}
    reading = Reading(
        schema, record_type, comma_separated(columns), on_error, condition, one_or_several(split)
    )
    samples = {
        "file_column": file_column,
        "file_values": comma_separated(file_values),
        "file_root": file_root,
    }
    rows = convert_files(
        sources, target, mode, reading, tensor_options(decode, shapes), samples, given
    )
    typer.echo(json.dumps({"rows": rows}) if as_json else f"Wrote {rows:,} rows")


@command
def pack_environment(
    path: Annotated[str, typer.Argument(help="A local .tar.gz file.")],
    master: Annotated[str, option(help="The Spark master; yarn by default.")] = "yarn",
    include: Annotated[str | None, option(help="More modules, with commas between.")] = None,
    exclude: Annotated[str | None, option(help="Libraries to leave out: tensorflow,...")] = None,
    as_json: AsJson = False,
) -> None:
    """Pack this Python for Spark's executors, and print the settings that use the archive."""
    settings = sparktfrecord.pack_environment(
        path, master, include=comma_separated(include), exclude=comma_separated(exclude)
    )
    lines = "\n".join(f"{name}={value}" for name, value in settings.items())
    typer.echo(json.dumps(settings) if as_json else lines)


def flag(name: str, *others: str, help: str, **settings: Any) -> Any:
    """An option under Kubeflow's spellings, and ours."""
    spellings = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}", *others])
    return option(*spellings, help=help, **settings)


@command
def predict(
    patterns: Annotated[
        str, flag("input_file_patterns", "--inputFilePatterns", help="Globs, with commas between.")
    ],
    model: Annotated[
        str, flag("model_dir", "--modelPath", help="A SavedModel, its versions, or a .keras file.")
    ],
    results: Annotated[
        str, flag("output_result_prefix", "--outputResultPrefix", help="Where results go.")
    ],
    errors: Annotated[
        str | None, flag("output_error_prefix", "--outputErrorPrefix", help="Where bad records go.")
    ] = None,
    input_format: Annotated[
        str | None,
        flag(
            "input_file_format",
            "--inputFileFormat",
            help="json, csv, tfrecord, tfrecord_gzip or parquet.",
        ),
    ] = None,
    output_format: Annotated[
        str,
        flag(
            "output_file_format",
            "--outputFileFormat",
            help="json (the default), csv, parquet or tfrecord.",
        ),
    ] = "json",
    keeps_formulas: Annotated[
        bool, flag("no_escape_formulas", help="In CSV, leave text such as -abc or =1+1 as it is.")
    ] = False,
    keys: Annotated[
        str | None, flag("key_columns", help="Columns to carry to the results.")
    ] = None,
    condition: Filter = None,
    split: Subset = None,
    schema: Schema = None,
    inputs: Annotated[
        list[str] | None, flag("inputs", help="COLUMN,... or, repeated, INPUT=COLUMN,...")
    ] = None,
    plan: Annotated[
        str | None, flag("plan", help="A feature plan's file. By default the model's own, if any.")
    ] = None,
    has_no_plan: Annotated[bool, flag("no_plan", help="Pass over the model's own plan.")] = False,
    op_libraries: Annotated[
        str | None, flag("op_libraries", help="Modules or shared libraries with custom operations.")
    ] = None,
    signature_name: Annotated[
        str | None, flag("signature_name", help="By default the only one, or serving_default.")
    ] = None,
    tags: Annotated[str, flag("tags", help="The graph's tags; serve by default.")] = "serve",
    batch_size: Annotated[
        int | None,
        flag("batch_size", "--batchSize", help="The most rows in one call of the model."),
    ] = None,
    num_gpus: Annotated[
        int, flag("num_gpus", "--numGpus", help="The GPUs to use; 0 by default.")
    ] = 0,
    framework: Annotated[str, flag("framework", help="Only tensorflow.")] = "tensorflow",
    master: Annotated[str | None, flag("master", help="A Spark master to run on.")] = None,
    project: Annotated[str | None, flag("user_project_id", help="A label for the summary.")] = None,
    job: Annotated[str | None, flag("user_job_id", help="A label for the summary.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score files with a model. Takes the flags of Kubeflow batch-predict and of its component."""
    if has_no_plan and plan:
        raise ArgumentError("Give --plan or --no-plan, and not both.")
    pairs = [text.rpartition("=") for text in inputs or ()]
    by_input: Any = {name: comma_separated(columns) for name, _, columns in pairs}
    summary = sparktfrecord.batch_predict(
        patterns,
        model,
        results,
        errors,
        input_file_format=input_format,
        output_file_format=output_format,
        escape_formulas=not keeps_formulas,
        key_columns=comma_separated(keys),
        filter=condition,
        split=one_or_several(split),
        schema=schema,
        inputs=by_input.get("", by_input or None),
        plan=False if has_no_plan else plan,
        op_libraries=comma_separated(op_libraries),
        signature_name=signature_name,
        tags=tags,
        batch_size=batch_size,
        num_gpus=num_gpus,
        framework=framework,
        master=master,
    )
    labels = {
        name: one for name, one in (("user_project_id", project), ("user_job_id", job)) if one
    }
    prefix = f"{'/'.join(labels.values())}: " if labels else ""
    typer.echo(json.dumps(asdict(summary) | labels) if as_json else f"{prefix}{summary}")
