#' Write a Spark table as TFRecord files
#'
#' Encodes the table on the executors, as a folder of shards. Readers see all
#' of a write or none of it, and an interrupt cancels the job and cleans up.
#' It needs no JAR and no Spark settings. As for Parquet, an overwrite replaces
#' only the partitions that `x` has if the session's
#' `spark.sql.sources.partitionOverwriteMode` is `"dynamic"`.
#'
#' @param x A Spark table.
#' @param path A folder. With no scheme it is on Spark's default file system.
#' @param write_locality `"distributed"` for storage that the driver and all
#'   executors share. `"local"` for each executor's own disk, which then holds
#'   the shards that were written there.
#' @inheritParams write_tfrecord
#' @returns `x`, invisibly.
#' @seealso [spark_read_tfrecord()], [tfrecord_dataset()]
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' sc <- sparklyr::spark_connect("local")
#' path <- tempfile()
#' sparklyr::sdf_copy_to(sc, mtcars) |> spark_write_tfrecord(path)
#' tfrecord_info(path)
#' sparklyr::spark_disconnect(sc)
spark_write_tfrecord <- function(x,
                                 path,
                                 record_type = c(
                                   "Example", "SequenceExample", "ByteArray"
                                 ),
                                 write_locality = c("distributed", "local"),
                                 mode = NULL,
                                 ...,
                                 compression = NULL,
                                 partition_by = NULL,
                                 max_records_per_file = NULL,
                                 doubles = c("check", "round", "exact"),
                                 vectors = c("dense", "sparse"),
                                 write_id = NULL,
                                 progress = is_interactive()) {
  check_dots_empty()
  check_spark_table(x)
  options <- write_options(current_env())
  options$write_locality <- check_choice(write_locality)

  table <- python_table(x)
  core("spark_write_tfrecord", table, !!!options)
  invisible(x)
}
