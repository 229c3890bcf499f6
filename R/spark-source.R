#' Register the "tfrecord" data source
#'
#' On Spark 4, makes the formats `"tfrecord"` and `"tfrecords"` work in SQL,
#' [sparklyr::spark_read_source()] and [sparklyr::spark_write_source()], with
#' the JVM connectors' options. Connecting does this by itself. Call it if you
#' loaded sparktfrecord after connecting or, with Spark Connect, have changed
#' the session's settings.
#'
#' @param sc A Spark connection.
#' @returns `sc`, invisibly.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' sc <- sparklyr::spark_connect("local")
#' path <- tempfile()
#' write_tfrecord(mtcars, path)
#' spark_register_tfrecord(sc)
#' sparklyr::spark_read_source(sc, "cars", path, source = "tfrecord")
#' sparklyr::spark_disconnect(sc)
spark_register_tfrecord <- function(sc) {
  check_connection(sc)

  session <- python_session(sc)
  core("spark_register_tfrecord", session)
  invisible(sc)
}

# A connection must still open where Python cannot attach. The first call that
# needs Python then says why.
register_on_connect <- function(sc) {
  try_fetch(spark_register_tfrecord(sc), error = function(cnd) NULL)
}
