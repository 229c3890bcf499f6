#' Write a Spark stream as TFRecord files
#'
#' Appends each batch of a stream to a folder of shards. Every row is written
#' exactly once, even if the stream is killed and started again.
#'
#' @param x A Spark stream, as from [sparklyr::stream_read_parquet()].
#' @param path A folder. With no scheme it is on Spark's default file system.
#' @param checkpoint Where Spark keeps the stream's progress. To carry on after
#'   a stop or a kill, start it again with the same one.
#' @param trigger The time between batches, from
#'   [sparklyr::stream_trigger_interval()].
#' @param mode Only `"append"`.
#' @inheritParams write_tfrecord
#' @returns A `spark_stream`, which [sparklyr::stream_stop()] ends.
#' @seealso [spark_write_tfrecord()]
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' sc <- sparklyr::spark_connect("local")
#' input <- tempfile()
#' sparklyr::sdf_copy_to(sc, mtcars) |> sparklyr::spark_write_parquet(input)
#' sparklyr::stream_read_parquet(sc, input) |>
#'   stream_write_tfrecord(tempfile(), checkpoint = tempfile()) |>
#'   sparklyr::stream_stop()
#' sparklyr::spark_disconnect(sc)
stream_write_tfrecord <- function(x,
                                  path,
                                  checkpoint,
                                  ...,
                                  trigger = sparklyr::stream_trigger_interval(),
                                  mode = "append",
                                  record_type = c(
                                    "Example", "SequenceExample", "ByteArray"
                                  ),
                                  compression = NULL,
                                  partition_by = NULL,
                                  max_records_per_file = NULL,
                                  doubles = c("check", "round", "exact"),
                                  vectors = c("dense", "sparse")) {
  check_dots_empty()
  check_spark_table(x)
  check_string(checkpoint)
  frame <- current_env()
  check_that(identical(mode, "append"), mode, "\"append\"", "mode", frame)
  is_interval <- inherits(trigger, "stream_trigger_interval")
  what <- "a result of stream_trigger_interval()"
  check_that(is_interval, trigger, what, "trigger", frame)
  options <- layout_options(frame)

  table <- python_table(x)
  query <- core(
    "stream_write_tfrecord", table,
    checkpoint = checkpoint,
    trigger = sprintf("%.0f milliseconds", trigger$interval),
    name = sparklyr::random_string("stream_"),
    !!!options
  )
  sc <- sparklyr::spark_connection(x)
  if (is_pysparklyr(sc)) query else sparklyr::stream_find(sc, query$id)
}
