#' Batches that are ready for `fit()`
#'
#' @description
#' These take data to a Keras model in one line, with no parse spec:
#'
#' * `tfrecord_batches()` reads TFRecord files.
#' * `parquet_batches()` reads Parquet files, with no Spark and no conversion.
#' * `spark_batches()` writes the chosen columns of a Spark table, once, to a
#'   cache that is removed when the dataset is no longer in use.
#'
#' Every row appears once an epoch, the length is known, and memory does not
#' grow with the data. A missing value is an error unless `impute`, `fill` or
#' `encode` deals with it. What these options need is learned in one pass, from
#' the training rows only, and is kept as the [plan][keras_inputs].
#'
#' @section Options by column:
#' `impute`, `fill`, `pad`, `pad_value`, `truncate` and the three that limit
#' `encode` take one value for all the features that it suits, or a named list.
#' In that list, a formula gives a value to a selection, as in
#' `list(where(is.numeric) ~ "median", city = "mode")`. A later entry wins.
#'
#' @param path Files, folders or globs. With `file_column`, the table of labels:
#'   a Parquet or CSV file, or a data frame.
#' @param batch_size Rows in a batch.
#' @param features <[`tidy-select`][tidyselect::language]> The input columns. By
#'   default, all but the label and the weight.
#' @param label <[`tidy-select`][tidyselect::language]> The label, or several.
#' @param shuffle Mix files and rows anew each epoch? By default, only if there
#'   is a label.
#' @param seed Chooses the order of every epoch, and the validation split. By
#'   default 0.
#' @inheritParams rlang::args_dots_empty
#' @inheritParams read_tfrecord
#' @param weight <[`tidy-select`][tidyselect::language]> A column of sample
#'   weights.
#' @param plan Prepare the rows as other batches do: those, their `$plan`, or
#'   its file. Their labels come too if the data has them. Rows are then
#'   shuffled only on request.
#' @param impute Fill missing single values with their column's `"mean"`,
#'   `"median"` or `"mode"`.
#' @param fill What takes the place of a missing value, and of `NaN` outside
#'   arrays. A label or the weight is filled only by name. A missing array of
#'   variable length is then empty.
#' @param normalize <[`tidy-select`][tidyselect::language]> The columns to
#'   centre and scale. `TRUE` is all numbers, dates and arrays of floats.
#' @param encode <[`tidy-select`][tidyselect::language]> The columns to give as
#'   ids from 1, the commonest value first, with 0 for missing and unseen ones.
#'   `TRUE` is all text and factors.
#' @param max_vocabulary The most values that get an id of their own.
#' @param min_count How often a value must come to get an id of its own.
#' @param hash_buckets Hash values to this many ids instead.
#' @param stack `TRUE` gives the features as one float32 matrix instead of a
#'   named list, and `"all"` the labels too. A list of selections, such as
#'   `list(numbers = where(is.numeric))`, gives named matrices beside the other
#'   columns. One array by itself keeps its shape.
#' @param label_encoding `"index"` (from 0), `"one_hot"` or `"none"`. By default
#'   text and factor labels are indexed.
#' @param levels The label's values in the order they are numbered, or their
#'   numbers by name, as in `c(cat = 0, dog = 3)`. By default a factor's levels,
#'   or the sorted values. A dataset keeps its own as `$levels`.
#' @param pad For arrays of variable length: `"ragged"`, `"longest"` to pad to
#'   the batch's longest, or a length to pad and cut to.
#' @param pad_value What to pad with; by default 0 or `""`.
#' @param truncate Where to cut a row that is longer than `pad`: at its `"end"`,
#'   or at its `"start"` to keep the latest items.
#' @param bucket_by <[`tidy-select`][tidyselect::language]> An array column.
#'   Rows of similar length then share a batch.
#' @param vectors Give ML vectors as `"dense"` or `"sparse"` tensors.
#' @param output `"tensorflow"` gives a `tf.data.Dataset`. `"numpy"` needs no
#'   TensorFlow, and its batches come as R arrays from
#'   [reticulate::as_iterator()]. `"torch"` and `"jax"` give Python's tensors.
#'   Keras takes any of them.
#' @param validation_split About this share of the rows is held out, each by its
#'   own values.
#' @param split_by <[`tidy-select`][tidyselect::language]> The columns that
#'   decide a row's side instead, so that a group stays together.
#' @param validation Hold out the rows for which this is true: a condition such
#'   as `month == 12`, or Spark SQL as a string.
#' @param balance `TRUE` draws the label's classes evenly. Numbers give each its
#'   weight, by name or in the order of the levels.
#' @param mix Draw from the paths in `path` by these weights.
#' @param num_shards,shard_index Take one of several shares of every step. The
#'   index counts from 0, as in `tfdatasets::dataset_shard()`.
#' @param initial_epoch,initial_step Start there, counting from 0, with the rows
#'   that a run from the start would have had.
#' @param drop_remainder Leave out a last batch that is not full?
#' @param shuffle_bytes The memory of the rows that are read at once to be
#'   shuffled.
#' @param cache_dir For files, a local folder in which to keep the chosen
#'   columns, which are then shuffled fully and read at local speed, also by
#'   later runs. For a Spark table, a folder that the executors and this machine
#'   all reach; Spark's local mode needs none.
#' @returns Batches of features, `(features, label)` or
#'   `(features, label, weight)`. Each pass over them is the next epoch. With
#'   `validation_split` or `validation`, a list of two, `training` and
#'   `validation`.
#' @seealso [batches_predict()]
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(iris, path)
#' batches <- tfrecord_batches(path, 16, label = Species, stack = TRUE)
#' batches
#' batches$levels
tfrecord_batches <- function(path,
                             batch_size = 32,
                             features = NULL,
                             label = NULL,
                             shuffle = NULL,
                             seed = NULL,
                             ...,
                             filter = NULL,
                             split = NULL,
                             schema = NULL,
                             on_error = c("stop", "skip"),
                             cache_dir = NULL) {
  path <- as.list(unname(check_character(path)))
  check_string(cache_dir, allow_null = TRUE)
  options <- file_options(current_env(), path)

  source <- core("batches:tfrecord_source", path, !!!options)
  make_batches(source, ..., cache_dir = cache_dir)
}
tfrecord_batches <- with_batch_options(tfrecord_batches)

#' @rdname tfrecord_batches
#' @param doubles For `parquet_batches()`, `"exact"` gives doubles as float64
#'   and `"round"` as float32. For `spark_batches()`, as in [write_tfrecord()].
#' @param file_column For one file per sample: the name of the column that names
#'   each file. It becomes that file's bytes, which `decode` can take for an
#'   image.
#' @param file_values The columns to load from each sample's Parquet file
#'   instead. The tensor has that file's rows in order. Shape it with `shapes`.
#' @param file_root Where relative file names start. By default the folder of
#'   `path`, or for a data frame the working folder.
#' @export
parquet_batches <- function(path,
                            batch_size = 32,
                            features = NULL,
                            label = NULL,
                            shuffle = NULL,
                            seed = NULL,
                            ...,
                            filter = NULL,
                            split = NULL,
                            schema = NULL,
                            on_error = "stop",
                            cache_dir = NULL,
                            doubles = c("exact", "round"),
                            file_column = NULL,
                            file_values = NULL,
                            file_root = NULL) {
  doubles <- check_choice(doubles)
  check_string(file_column, allow_null = TRUE)
  check_column_names(file_values)
  check_string(file_root, allow_null = TRUE)
  check_string(cache_dir, allow_null = TRUE)
  if (is.data.frame(path) && !is.null(file_column)) {
    path <- as_arrow_table(path)
  } else {
    path <- unname(check_character(path))
  }
  options <- file_options(current_env(), path)

  source <- core(
    "batches:parquet_source",
    path, doubles, file_column, file_values, file_root, !!!options
  )
  make_batches(source, ..., cache_dir = cache_dir)
}
parquet_batches <- with_batch_options(parquet_batches)

#' @rdname tfrecord_batches
#' @param x A Spark table.
#' @inheritParams write_tfrecord
#' @export
spark_batches <- function(x,
                          batch_size = 32,
                          features = NULL,
                          label = NULL,
                          shuffle = NULL,
                          seed = NULL,
                          ...,
                          cache_dir = NULL,
                          doubles = c("check", "round", "exact"),
                          progress = is_interactive()) {
  check_spark_table(x)
  check_string(cache_dir, allow_null = TRUE)
  doubles <- as_doubles(doubles)
  check_bool(progress)

  table <- python_table(x)
  source <- core(
    "batches:spark_source",
    table, cache_dir, doubles, progress
  )
  make_batches(source, ...)
}
spark_batches <- with_batch_options(spark_batches)

make_batches <- function(source, ..., call = caller_env()) {
  check_option_names(names2(enquos(...)), call)
  columns <- column_types("to_r:prototype", source, call = call)
  options <- c(batch_arguments(call, columns), list2(...))

  is_tensorflow <- identical(tolower(options$output), "tensorflow")
  if (is_tensorflow) {
    require_tensorflow()
  } else if (isTRUE(options$output %in% c("torch", "jax"))) {
    require_module(options$output)
  }
  made <- core("batches:make", source, options, .call = call)
  finish <- if (is_tensorflow) as_tf_dataset else identity
  if (is.list(made)) {
    set_names(lapply(made, finish), c("training", "validation"))
  } else {
    finish(made)
  }
}
