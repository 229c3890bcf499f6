#' Read TFRecord files into R
#'
#' Reads files from any writer, with no Spark, Java or TensorFlow. Those that
#' sparktfrecord wrote come back with their column types. For others, the types
#' come from all records of all files, and the compression from the bytes.
#'
#' No value is rounded on the way. 64-bit integers become [bit64::integer64()].
#' Decimals of more than 15 digits become text, and text that holds a NUL byte
#' becomes raw vectors.
#'
#' @param path Files, folders or globs, local or URIs.
#' @param schema Column types, which skip inference. One of:
#'   * a named vector: `c(id = "integer64", tokens = "array<int>")`
#'   * a DDL string: `"id BIGINT, tokens ARRAY<INT>"`
#'   * a Spark table or the result of [sparklyr::sdf_schema()]
#'   * the result of [tfrecord_schema()], or the name of a TensorFlow Metadata
#'     file, text or binary.
#' @param record_type `"Example"`, `"SequenceExample"`, or `"ByteArray"` for
#'   the records as they are. By default the first two are told by their bytes.
#' @inheritParams rlang::args_dots_empty
#' @param columns The columns to read. Others are skipped, not built.
#' @param filter Keep the rows for which this is true: a condition such as
#'   `day == 7 & price > 0`, or Spark SQL as a string. Partitions and shards
#'   that cannot match are not opened.
#' @param split For a folder with several, such as `"train"` and `"test"`: those
#'   to read. `"all"` reads every one, and adds a `split` column.
#' @param decode What some columns' bytes hold, as in `c(photo = "image")`: a
#'   dtype such as `"float16"` for a raw array, `"tensor"` for
#'   `tf.io.serialize_tensor`, or `"image"` for JPEG and PNG.
#' @param shapes The shape of each row's values, by column, such as
#'   `list(points = c(NA, 543, 3))`. Images are resized to a height and a width.
#' @param n_max Read at most this many rows.
#' @param batch_size Stream the rows, this many at a time.
#' @param on_error `"stop"` at damage, naming the file, record and offset; or
#'   `"skip"` it and warn of how much was left out.
#' @returns A tibble. With `batch_size`, a function that returns the next tibble
#'   each time it is called, and `NULL` at the end.
#' @seealso [write_tfrecord()], [spark_read_tfrecord()], [tfrecord_info()]
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile(fileext = ".tfrecord")
#' write_tfrecord(iris, path)
#' read_tfrecord(path, n_max = 3)
#'
#' next_batch <- read_tfrecord(path, batch_size = 100)
#' while (!is.null(batch <- next_batch())) print(nrow(batch))
read_tfrecord <- function(path,
                          schema = NULL,
                          record_type = NULL,
                          ...,
                          columns = NULL,
                          filter = NULL,
                          split = NULL,
                          decode = NULL,
                          shapes = NULL,
                          n_max = Inf,
                          batch_size = NULL,
                          on_error = c("stop", "skip")) {
  check_dots_empty()
  options <- read_options(current_env())
  if (identical(n_max, Inf)) {
    n_max <- NULL
  }
  check_count(n_max)
  check_count(batch_size)

  found <- core(
    "to_r:read",
    !!!options,
    n_max = n_max,
    batch_size = batch_size
  )
  if (is.null(batch_size)) {
    grow_heap(found$bytes)
    return(from_arrow(found))
  }
  function() {
    batch <- core(found)
    if (!is.null(batch)) from_arrow(batch)
  }
}

# Checks and gathers the arguments that both readers have.
read_options <- function(frame, session = NULL) {
  checked <- checker(frame)
  path <- as.list(unname(checked("path", check_character)))
  c(
    list(
      path = path,
      record_type = checked("record_type", check_string, allow_null = TRUE),
      columns = checked("columns", check_column_names),
      decode = checked("decode", as_decode),
      shapes = as_shapes(frame$shapes)
    ),
    file_options(frame, path, session)
  )
}

# The same for those that every reader of files has.
file_options <- function(frame, path, session = NULL) {
  checked <- checker(frame)
  list(
    split = unname(checked("split", check_character, allow_null = TRUE)),
    on_error = checked("on_error", check_choice),
    schema = checked("schema", as_schema),
    filter = file_filter(frame, path, session)
  )
}

as_decode <- function(x, arg = caller_arg(x), call = caller_env()) {
  is_valid <- is.null(x) || is_dictionaryish(x)
  check_that(is_valid, x, "values named by column", arg, call)
  if ("image" %in% x) {
    require_module("cv2", packages = "opencv-python-headless")
  }
  if (!is.null(x)) as.list(x)
}
