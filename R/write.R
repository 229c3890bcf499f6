#' Write a data frame as TFRecord files
#'
#' Writes one record for each row, with no Spark or Java. Readers see all of a
#' write or none of it, and a hidden manifest keeps the column types and counts.
#'
#' @section Types:
#' | Column | In the records |
#' |---|---|
#' | logical, integer, integer64 | int64 list |
#' | double | float list (see `doubles`) |
#' | character, factor, list of raw vectors | bytes list |
#' | Date, POSIXct | int64: days, or microseconds, since 1970 UTC |
#' | list of vectors, matrix, array | one list for each row |
#' | data frame | a feature for each member, named `column/member` |
#' | `NA`, `NULL` | the feature is left out |
#'
#' Inside a list, a missing double becomes `NaN` and any other `NA` is an error.
#'
#' @param x A data frame; or an Arrow table, dataset or stream, which is written
#'   as it comes.
#' @param path A folder for shards, local or a URI; or one file, if it ends in
#'   `.tfrecord` or `.tfrecord.gz`.
#' @param record_type `"Example"`; `"SequenceExample"`, which stores arrays of
#'   arrays as feature lists; or `"ByteArray"`, for one column of records that
#'   are already serialized.
#' @param mode What to do if `path` holds data: `"error"` (the default),
#'   `"append"`, `"overwrite"` or `"ignore"`; or `"overwrite_partitions"`, which
#'   replaces only the partitions that `x` has rows for.
#' @inheritParams rlang::args_dots_empty
#' @param compression `"none"`, `"gzip"` or `"zlib"`. The default is none for a
#'   folder, and for one file what its name says.
#' @param partition_by Columns that become `name=value` folders.
#' @param max_records_per_file Start a new shard after this many records.
#' @param doubles TFRecord's floats have 32 bits. `"check"` rounds doubles and
#'   decimals to that, but stops if a value would become infinite, if whole
#'   numbers such as IDs or seconds would change, or if a column varies too
#'   little to survive it. `"round"` accepts all that. `"exact"` stores them
#'   whole, as bytes. Name columns to choose for those alone:
#'   `c(time = "exact")`.
#' @param vectors Store Spark ML vectors `"dense"`, or `"sparse"` as
#'   `name/indices` and `name/values`.
#' @param unsigned For an Arrow table: `"check"` refuses an unsigned 64-bit
#'   integer past 2^63, and `"bits"` stores it as the negative number with the
#'   same bits, which our readers undo.
#' @param write_id A name and a rising number, as in `list("nightly", 7)`, which
#'   make an append safe to repeat. It does nothing but warn if the folder has
#'   had that number, or a higher one, under that name.
#' @param progress Show a progress bar once the job takes more than two seconds?
#' @returns `x`, invisibly.
#' @seealso [read_tfrecord()], [spark_write_tfrecord()]
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(iris, path, partition_by = "Species")
#' list.files(path, recursive = TRUE)
write_tfrecord <- function(x,
                           path,
                           record_type = c(
                             "Example", "SequenceExample", "ByteArray"
                           ),
                           mode = NULL,
                           ...,
                           compression = NULL,
                           partition_by = NULL,
                           max_records_per_file = NULL,
                           doubles = c("check", "round", "exact"),
                           vectors = c("dense", "sparse"),
                           unsigned = c("check", "bits"),
                           write_id = NULL,
                           progress = is_interactive()) {
  check_dots_empty()
  options <- write_options(current_env())
  options$unsigned <- check_choice(unsigned)

  table <- if (is.data.frame(x)) as_arrow_table(x) else as_arrow_stream(x)
  core("write_tfrecord", table, !!!options)
  invisible(x)
}

# Checks and gathers the arguments that both writers of tables have.
write_options <- function(frame) {
  checked <- checker(frame)
  c(layout_options(frame), list(
    mode = checked("mode", check_string, allow_null = TRUE),
    write_id = checked("write_id", as_write_id),
    progress = checked("progress", check_bool)
  ))
}

as_write_id <- function(x, arg = caller_arg(x), call = caller_env()) {
  is_valid <- is.null(x) || (is.list(x) && length(x) == 2)
  check_that(is_valid, x, "a list of a name and a number", arg, call)
  unname(x)
}

# The same for those that streams have too.
layout_options <- function(frame) {
  checked <- checker(frame)
  list(
    path = checked("path", check_string),
    record_type = checked("record_type", check_choice),
    compression = checked("compression", check_string, allow_null = TRUE),
    partition_by = checked("partition_by", check_column_names),
    max_records_per_file = checked("max_records_per_file", check_count),
    doubles = checked("doubles", as_doubles),
    vectors = checked("vectors", check_choice)
  )
}

# One choice for all columns, or choices named by column.
as_doubles <- function(x, arg = caller_arg(x), call = caller_env()) {
  if (!any(have_name(x))) {
    return(check_choice(x, arg = arg, call = call))
  }
  is_valid <- is_dictionaryish(x) && all(vapply(x, is_string, logical(1)))
  check_that(is_valid, x, "one choice, or choices named by column", arg, call)
  as.list(x)
}
