"""`tfrecord_batches()` and `parquet_batches()`."""

import os
from typing import Any

from sparktfrecord.features.options import Names
from sparktfrecord.files import subsets
from sparktfrecord.files.formats import PARQUET, TFRECORD
from sparktfrecord.files.uris import PathLike, Paths
from sparktfrecord.sources.opening import Reading
from sparktfrecord.sources.sample_files import open_samples, refuse_sample_options
from sparktfrecord.training.assembly import Files, batches
from sparktfrecord.training.options import Options, options_of, shows_options


@shows_options
def tfrecord_batches(
    path: Paths,
    batch_size: int = 32,
    features: Names = None,
    label: Names = None,
    shuffle: bool | None = None,
    seed: int | None = None,
    *,
    filter: Any = None,
    split: Names = None,
    schema: Any = None,
    on_error: str = "stop",
    filesystem: Any = None,
    **options: Any,
) -> Any:
    """Read TFRecord files as batches that are ready for `fit()`, with no parse spec.

    Args:
        path: A file, a folder or a glob, or several.
        batch_size: Rows in a batch.
        features: Column names. By default, all but the weight. A label is never among them.
        label: A column name, or several for a dict of labels.
        shuffle: Mix files and rows anew each epoch. By default, only if there is a label.
        seed: Chooses the order of every epoch, and the validation split. By default 0.

    Keyword Args:
        filter, split, schema, on_error, filesystem: As in `read_tfrecord()`.
        weight: A column of sample weights.
        plan: Prepare the rows as other batches do: those, their `.plan`, or its file. Their
            labels come too if the data has them. Rows are then shuffled only on request.
        impute: Fill missing single values with the training rows' "mean", "median" or "mode".
            One value for the features that have such a figure, or a dict by column.
        normalize: Subtract the training rows' mean, and divide by their standard deviation. True
            for all numbers, dates and arrays of floats, or the names of columns.
        encode: Give values as ids from 1, the commonest first, with 0 for missing and unseen
            ones. True for all text, or the names of columns.
        max_vocabulary: The most values that `encode` gives an id of their own.
        min_count: How often a value must come in training to have an id of its own.
        hash_buckets: Hash values to this many ids instead, with no vocabulary. Each of these
            three is one value, or a dict by column.
        stack: True gives the features as one float32 matrix instead of a dict, and "all" the
            labels too. A dict such as `{"numbers": ["age", "income"]}` gives named matrices
            beside the other columns. One array by itself keeps its shape.
        label_encoding: "index", "one_hot" or "none". By default text labels are indexed.
        levels: The label's values in the order they are numbered, or a dict with the number of
            each. By default a factor's levels, or the sorted values. A dataset keeps its own as
            `.levels`.
        fill: What takes the place of a missing value, which is otherwise an error. One value
            for the features whose type it fits, or a dict by column, which may name a label or
            the weight. It takes the place of NaN too, but not inside arrays. A missing array of
            variable length is then empty.
        decode: By column, what its bytes hold: a dtype such as "float16" for a raw array, "tensor"
            for `tf.io.serialize_tensor`, or "image" for JPEG and PNG. "none" leaves as bytes
            what a TFDS folder would have decoded.
        shapes: Shapes for flat arrays and decoded bytes, by column, such as
            `{"points": (None, 543, 3)}`. Images are resized to a height and a width.
        pad: For arrays of variable length: "ragged" (the default), "longest" to pad to the
            batch's longest, or a length to pad and cut to. One value, or a dict by column.
        pad_value: What to pad with; by default 0 or "". One value, or a dict by column.
        truncate: Where to cut a row that is longer than `pad`: "end", or "start" to keep the
            latest items. One value, or a dict by column.
        bucket_by: An array column. Rows of similar length then share a batch.
        vectors: Give ML vectors as "dense" or "sparse" tensors. By default, as they are stored.
        output: "tensorflow" for a `tf.data.Dataset`. "numpy", "torch" and "jax" need no
            TensorFlow, and give batches that a loop, a `DataLoader` or Keras can take.
        validation_split: About this share of the rows is held out, each by its own values.
            Returns (training, validation).
        split_by: The columns that decide a row's side instead, so that a group stays together.
        validation: Hold out the rows for which this is true: Spark SQL, or a pyarrow expression.
        balance: Draw the label's classes evenly, or by a weight for each, as a list or a dict.
        mix: Draw from the paths in `path` by these weights, as a list or a dict by path.
        num_shards, shard_index: Take one of several shares of every step, counting from 0. By
            default, those of `torch.distributed` or JAX, unless the output is TensorFlow's.
        initial_epoch, initial_step: Start there, counting from 0, with the rows that a run from
            the start would have had.
        drop_remainder: Leave out a last batch that is not full.
        shuffle_bytes: The memory of the rows that are read at once to be shuffled.
        cache_dir: A local folder in which to keep the chosen columns, which are then shuffled
            fully and read at local speed, also by later runs.

    Returns:
        Batches of features, (features, label) or (features, label, weight). Each pass over them
        is the next epoch. Their `.plan` says how they were made, and is what scoring needs.
    """
    given = given_options(batch_size, features, label, shuffle, seed, options)
    reading = {"filter": filter, "split": split, "schema": schema, "on_error": on_error}
    return batches(tfrecord_files(path, filesystem=filesystem, **reading), given)


@shows_options
def parquet_batches(
    path: Any,
    batch_size: int = 32,
    features: Names = None,
    label: Names = None,
    shuffle: bool | None = None,
    seed: int | None = None,
    *,
    filter: Any = None,
    split: Names = None,
    schema: Any = None,
    on_error: str = "stop",
    filesystem: Any = None,
    doubles: str = "exact",
    file_column: str | None = None,
    file_values: Names = None,
    file_root: PathLike | None = None,
    **options: Any,
) -> Any:
    """Read Parquet files as batches that are ready for `fit()`, with no Spark or conversion.

    Args:
        path: A file, a folder or a glob, or several. With `file_column`, the table of labels:
            a Parquet or CSV file, or a table in memory.
        doubles: "exact" gives doubles as float64, and "round" as float32.
        file_column: For one file per sample: the column that names each file. It becomes that
            file's bytes, which `decode` can take for an image.
        file_values: The columns to load from each sample's Parquet file instead. The tensor has
            that file's rows, in their order. Shape it with `shapes`.
        file_root: Where relative file names start. By default the folder of `path`, or for a
            table in memory the working folder.

    The other arguments are those of `tfrecord_batches()`.
    """
    given = given_options(batch_size, features, label, shuffle, seed, options)
    reading = {"filter": filter, "split": split, "schema": schema, "on_error": on_error}
    return batches(
        parquet_files(
            path, doubles, file_column, file_values, file_root, filesystem=filesystem, **reading
        ),
        given,
    )


def tfrecord_files(path: Paths, **reading: Any) -> Files:
    return _files(path, Reading(**reading), TFRECORD, "exact")


def parquet_files(
    path: Any,
    doubles: str,
    file_column: str | None,
    file_values: Names,
    file_root: PathLike | None,
    **options: Any,
) -> Files:
    reading = Reading(**options)
    if file_column is None:
        refuse_sample_options(file_values, file_root)
        return _files(path, reading, PARQUET, doubles)
    source = open_samples(path, reading, doubles, file_column, file_values, file_root)
    is_path = isinstance(path, str | os.PathLike | list | tuple)
    return Files(
        source, path if is_path else None, (), reading.filter, f"{reading.split} {reading.filter}"
    )


def _files(path: Paths, reading: Reading, file_format: str, doubles: str) -> Files:
    listing = reading.listing(path, file_format)
    added = (subsets.COLUMN,) if listing.has_subset_column else ()
    return Files(
        reading.source(listing, doubles),
        path,
        added,
        reading.filter,
        f"{reading.split} {reading.filter}",
        reading.filesystem,
    )


def given_options(*values: Any) -> Options:
    *first, rest = values
    names = ("batch_size", "features", "label", "shuffle", "seed")
    return options_of(dict(zip(names, first, strict=True)) | rest)
