#' Read TFRecord files into a Spark table
#'
#' Decodes the files on the executors. Types are found as in [read_tfrecord()],
#' with inference spread over Spark. Partition folders come back as columns.
#'
#' @param sc A Spark connection.
#' @param name The name of the new table. By default it comes from `path`.
#' @param path Files, folders or globs. With no scheme they are on Spark's
#'   default file system.
#' @param overwrite Replace a table that already has this name?
#' @param columns The columns to read. A later `select()` spares the others only
#'   from Spark 4.1.
#' @param repartition Shuffle the rows into this many partitions. With 0 they
#'   stay as read.
#' @param memory Read the table into Spark's cache now? With `FALSE`, a later
#'   `filter()` opens only the partitions that it needs.
#' @param on_error `"stop"` at damage, or `"skip"` it and warn of how much was
#'   left out. The default is `"skip"` only if the session has
#'   `spark.sql.files.ignoreCorruptFiles` on.
#' @inheritParams read_tfrecord
#' @inheritParams write_tfrecord
#' @returns A Spark table.
#' @seealso [spark_write_tfrecord()], [spark_register_tfrecord()]
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' sc <- sparklyr::spark_connect("local")
#' path <- tempfile()
#' write_tfrecord(mtcars, path)
#' spark_read_tfrecord(sc, "cars", path, columns = c("mpg", "cyl"))
#' sparklyr::spark_disconnect(sc)
spark_read_tfrecord <- function(sc,
                                name = NULL,
                                path = name,
                                schema = NULL,
                                record_type = NULL,
                                overwrite = TRUE,
                                ...,
                                columns = NULL,
                                filter = NULL,
                                split = NULL,
                                decode = NULL,
                                shapes = NULL,
                                repartition = 0,
                                memory = TRUE,
                                on_error = c("stop", "skip"),
                                progress = is_interactive()) {
  check_dots_empty()
  check_connection(sc)
  check_count(repartition)
  session <- python_session(sc)
  options <- read_options(current_env(), session)
  if (missing(on_error)) {
    options$on_error <- NULL
  }
  if (missing(path) || is.null(name)) {
    stem <- gsub("[^A-Za-z0-9]+", "_", basename(path[[1]]))
    name <- sparklyr::random_string(stem)
  }
  check_string(name)
  check_bool(overwrite)
  check_bool(memory)
  check_bool(progress)
  if (!overwrite && tolower(name) %in% tolower(dplyr::src_tbls(sc))) {
    abort_kind(
      paste0("A table named \"", name, "\" exists. Use `overwrite = TRUE`."),
      "argument",
      call = current_env()
    )
  }

  core(
    "spark_read_tfrecord",
    session,
    !!!options,
    name = name,
    repartition = repartition,
    memory = memory,
    progress = progress
  )
  dplyr::tbl(sc, name)
}
