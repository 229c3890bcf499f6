#' Summarise TFRecord files
#'
#' Gives the counts of files and records, and each feature's type, shape and
#' share missing. Files that a manifest covers are not read.
#'
#' @inheritParams read_tfrecord
#' @param split The splits to cover. By default, all.
#' @returns A list of class `tfrecord_info`, with `files`, `bytes`, `records`,
#'   `record_type`, `compression`, `partition_by`, the records of each of the
#'   `splits`, and the tibble `features`.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(airquality, path)
#' tfrecord_info(path)
tfrecord_info <- function(path,
                          record_type = NULL,
                          ...,
                          split = NULL,
                          on_error = c("stop", "skip")) {
  check_dots_empty()
  check_character(path)
  check_string(record_type, allow_null = TRUE)
  check_character(split, allow_null = TRUE)
  on_error <- check_choice(on_error)

  info <- core(
    "to_r:info",
    as.list(unname(path)),
    record_type = record_type,
    split = unname(split),
    on_error = on_error
  )
  info$partition_by <- as.character(info$partition_by)
  info$splits <- c(numeric(), unlist(info$splits))
  info$features <- from_arrow(info$features)
  structure(
    info[names(info) != "text"],
    text = info$text,
    class = "tfrecord_info"
  )
}

#' @export
print.tfrecord_info <- function(x, ...) {
  writeLines(attr(x, "text"))
  invisible(x)
}
