#' Describe TFRecord files as a TensorFlow Metadata schema
#'
#' Gives the `schema.pbtxt` that TFX takes. Every reader here takes it too.
#'
#' @inheritParams read_tfrecord
#' @param file Where to save the schema too: as text, or in binary if the name
#'   ends in `.pb`.
#' @returns The schema's text, with the class `tfrecord_schema`; invisibly if it
#'   was saved.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(iris["Species"], path)
#' tfrecord_schema(path)
tfrecord_schema <- function(path, file = NULL) {
  check_character(path)
  check_string(file, allow_null = TRUE)

  text <- core("to_r:schema_text", as.list(unname(path)), file)
  schema <- structure(text, class = "tfrecord_schema")
  if (is.null(file)) schema else invisible(schema)
}

#' @export
print.tfrecord_schema <- function(x, ...) {
  cat(x)
  invisible(x)
}

# Any of R's ways to give a schema, as one that the core takes.
as_schema <- function(x, arg = caller_arg(x), call = caller_env()) {
  if (inherits(x, "tbl_spark")) {
    x <- sparklyr::invoke(sparklyr::spark_dataframe(x), "schema")
  }

  if (is.null(x) || reticulate::is_py_object(x)) {
    x
  } else if (inherits(x, "spark_jobj")) {
    sparklyr::invoke(x, "json")
  } else if (inherits(x, "tfrecord_schema")) {
    core("to_r:metadata_from_text", unclass(x), .call = call)
  } else if (is_string(x) && !is_named(x)) {
    x
  } else {
    is_valid <- length(x) > 0 && is_dictionaryish(x) &&
      all(vapply(x, is_column_type, logical(1)))
    what <- "a DDL string, a file name, or types named by distinct columns"
    check_that(is_valid, x, what, arg, call)
    lapply(x, function(type) {
      if (is.list(type)) core("to_r:ddl_type", type$type) else type
    })
  }
}

# A type's name, or an entry of `sdf_schema()`.
is_column_type <- function(x) {
  is_string(x) || (is.list(x) && is_string(x$type))
}
