#' Open TFRecord files as a TensorFlow dataset
#'
#' `tfrecord_dataset()` yields the serialized records, and `tfrecord_spec()`
#' gives the features that parse them. The dataset works with tfdatasets' verbs
#' and keras3, and knows its length when manifests cover all the files.
#'
#' In the spec, a feature that every record has, always in one shape, is a
#' `FixedLenFeature`. Any other is a `RaggedFeature`, so a missing value is an
#' empty row and never a made-up default.
#'
#' @param filenames Files, folders or globs, as a character vector or a string
#'   tensor.
#' @param compression_type `"GZIP"`, `"ZLIB"` or `""`. By default each file's
#'   bytes tell.
#' @param buffer_size The bytes to buffer for each file.
#' @param num_parallel_reads Read this many files at once, taking records from
#'   them in turn.
#' @param split For a folder with several: those to read, or `"all"`.
#' @returns `tfrecord_dataset()`: a `tf.data.Dataset` of strings.
#'
#'   `tfrecord_spec()`: a named list for `tf$io$parse_example()`. For
#'   SequenceExample records, a list of two, `context_features` and
#'   `sequence_features`, for `tf$io$parse_sequence_example()`.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(iris, path)
#'
#' tf <- reticulate::import("tensorflow")
#' spec <- tfrecord_spec(path)
#' batches <- tfrecord_dataset(path)$batch(32L)$map(function(records) {
#'   tf$io$parse_example(records, spec)
#' })
tfrecord_dataset <- function(filenames,
                             compression_type = NULL,
                             buffer_size = NULL,
                             num_parallel_reads = NULL,
                             ...,
                             split = NULL) {
  check_dots_empty()
  check_character(split, allow_null = TRUE)
  if (!reticulate::is_py_object(filenames) && !is.list(filenames)) {
    filenames <- as.list(unname(check_character(filenames)))
  }

  as_tf_dataset(core_with_tensorflow(
    "tfrecord_dataset",
    filenames,
    compression_type,
    buffer_size,
    num_parallel_reads,
    split = unname(split)
  ))
}

#' @rdname tfrecord_dataset
#' @inheritParams read_tfrecord
#' @param columns The columns to parse. By default, all.
#' @export
tfrecord_spec <- function(path, ..., columns = NULL) {
  check_dots_empty()
  check_character(path)
  check_column_names(columns)

  spec <- core_with_tensorflow(
    "tfrecord_spec",
    as.list(unname(path)),
    columns = columns
  )
  if (is_named2(spec)) {
    spec
  } else {
    set_names(spec, c("context_features", "sequence_features"))
  }
}

core_with_tensorflow <- function(..., .call = caller_env()) {
  require_tensorflow()
  core(..., .call = .call)
}

require_tensorflow <- function() {
  require_module("tensorflow", c("tensorflow", "cloudpickle"))
}

# Declared late, so that those who only write and read need not install it.
require_module <- function(module, packages = module) {
  if (!reticulate::py_available() || !reticulate::py_module_available(module)) {
    reticulate::py_require(packages)
  }
}

# The class that tfdatasets gives its own datasets.
as_tf_dataset <- function(dataset) {
  class(dataset) <- union("tf_dataset", class(dataset))
  dataset
}
