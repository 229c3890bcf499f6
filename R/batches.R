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
#' grow with the data. A missing value is an error unless `fill` is given.
#'
#' @section Options:
#' * `weight`: a column of sample weights (tidy-select).
#' * `stack`: `TRUE` gives the features as one float32 matrix instead of a named
#'   list. One array by itself keeps its shape.
#' * `label_encoding`: `"index"` (from 0), `"one_hot"` or `"none"`. By default
#'   text and factor labels are indexed.
#' * `levels`: the label's values in the order they are numbered, or their
#'   numbers by name, as in `c(cat = 0, dog = 3)`. By default a factor's levels,
#'   or the sorted values. A dataset keeps its own as `$levels`; pass those when
#'   validation data is in other files.
#' * `fill`: what takes the place of a missing value, and of `NaN` outside
#'   arrays. One value for the features whose type it fits, or a named list,
#'   which may name a label or the weight. A missing array of variable length is
#'   then empty.
#' * `shapes`: shapes for flat arrays, such as `list(points = c(NA, 543, 3))`.
#' * `pad`: for arrays of variable length, `"ragged"` (the default), `"longest"`
#'   to pad to the batch's longest, or a length to pad and cut to. One value, or
#'   a named list.
#' * `pad_value`: what to pad with; by default 0 or `""`.
#' * `bucket_by`: an array column (tidy-select). Rows of similar length then
#'   share a batch.
#' * `vectors`: give ML vectors as `"dense"` or `"sparse"` tensors.
#' * `validation_split`: a share of the rows to hold out.
#' * `num_shards`, `shard_index`: take one of several disjoint shares. The index
#'   counts from 0, as in `tfdatasets::dataset_shard()`.
#' * `drop_remainder`: leave out a last batch that is not full.
#' * `shuffle_bytes`: the memory of the rows that are shuffled at once. By
#'   default 128 MB.
#'
#' @param path Files, folders or globs. With `file_column`, the table of labels:
#'   a Parquet file or a data frame.
#' @param batch_size Rows in a batch.
#' @param features <[`tidy-select`][tidyselect::language]> The input columns. By
#'   default, all but the label and the weight.
#' @param label <[`tidy-select`][tidyselect::language]> The label, or several.
#' @param shuffle Mix files and rows anew each epoch? By default, only if there
#'   is a label.
#' @param seed Fixes the order of every epoch, and the validation split.
#' @param ... The named options listed below.
#' @returns A `tf.data.Dataset` of features, `(features, label)` or
#'   `(features, label, weight)`. With `validation_split`, a list of two,
#'   `training` and `validation`.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(iris, path)
#' batches <- tfrecord_batches(path, 16, label = Species, stack = TRUE)
#' length(batches)
#' batches$levels
tfrecord_batches <- function(path,
                             batch_size = 32,
                             features = NULL,
                             label = NULL,
                             shuffle = NULL,
                             seed = NULL,
                             ...) {
  check_character(path)

  source <- core_with_tensorflow(
    "batches:tfrecord_source",
    as.list(unname(path))
  )
  make_batches(
    source, batch_size, {{ features }}, {{ label }}, shuffle, seed, ...
  )
}

#' @rdname tfrecord_batches
#' @param doubles For `parquet_batches()`, `"exact"` gives doubles as float64
#'   and `"round"` as float32. For `spark_batches()`, as in [write_tfrecord()].
#' @param file_column For one Parquet file per sample: the name of the column
#'   that names each file. It becomes a tensor of that file's rows, in their
#'   order. Shape it with `shapes`.
#' @param file_values The names of the columns to load from each sample's file.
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
                            doubles = c("exact", "round"),
                            file_column = NULL,
                            file_values = NULL,
                            file_root = NULL) {
  doubles <- check_choice(doubles)
  check_string(file_column, allow_null = TRUE)
  check_character(file_values, allow_null = TRUE)
  check_string(file_root, allow_null = TRUE)
  if (is.data.frame(path) && !is.null(file_column)) {
    path <- as_arrow_table(path)
  } else {
    path <- unname(check_character(path))
  }

  source <- core_with_tensorflow(
    "batches:parquet_source",
    path, doubles, file_column, file_values, file_root
  )
  make_batches(
    source, batch_size, {{ features }}, {{ label }}, shuffle, seed, ...
  )
}

#' @rdname tfrecord_batches
#' @param x A Spark table.
#' @param cache_dir A folder that the executors and this machine all reach.
#'   Spark's local mode needs none.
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
  source <- core_with_tensorflow(
    "batches:spark_source",
    table, cache_dir, doubles, progress
  )
  make_batches(
    source, batch_size, {{ features }}, {{ label }}, shuffle, seed, ...
  )
}

make_batches <- function(source, batch_size, features, label, shuffle, seed,
                         ...,
                         weight = NULL,
                         bucket_by = NULL,
                         call = caller_env()) {
  if (...length() > 0 && !is_named(list2(...))) {
    abort_kind("Options in `...` must be named.", "argument", call = call)
  }
  columns <- from_arrow(core("to_r:prototype", source, .call = call))
  select <- function(selection, ...) {
    if (!quo_is_null(selection)) {
      names(tidyselect::eval_select(
        selection, columns, ...,
        allow_rename = FALSE, error_call = call
      ))
    }
  }
  label <- select(enquo(label))
  weight <- select(enquo(weight))
  features <- select(enquo(features))
  if (!is.null(features)) {
    # So that `everything()` and `where()` never feed the model its own answer.
    features <- as.list(setdiff(features, c(label, weight)))
  }
  options <- list2(
    batch_size = batch_size, features = features, label = label,
    shuffle = shuffle, seed = seed, weight = weight,
    bucket_by = select(enquo(bucket_by)), !!!as_batch_options(list2(...))
  )

  made <- core("batches:make", source, options, .call = call)
  if (is.list(made)) {
    set_names(lapply(made, as_tf_dataset), c("training", "validation"))
  } else {
    as_tf_dataset(made)
  }
}

# Respells what reticulate would pass badly: NA, named vectors and factors.
as_batch_options <- function(options) {
  by_column <- intersect(names(options), c("fill", "pad", "pad_value"))
  options[by_column] <- lapply(options[by_column], function(x) {
    if (is_named(x)) lapply(x, as_fill) else as_fill(x)
  })
  if (!is.null(options[["shapes"]])) {
    options$shapes <- lapply(options$shapes, function(shape) {
      lapply(shape, function(size) if (!is.null(size) && !is.na(size)) size)
    })
  }
  if (!is.null(options[["levels"]])) {
    options$levels <- as_levels(options$levels)
  }
  options
}

as_levels <- function(x) {
  numbers <- unlist(x)
  if (is_named(x) && is.numeric(numbers)) {
    return(as.list(numbers))
  }
  as.list(unname(as.vector(x)))
}

as_fill <- function(x) {
  if (is_na(x)) NaN else x
}
