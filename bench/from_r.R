# The jobs as an R user calls them. bench/run.py passes the folders.
library(sparktfrecord)
library(sparklyr, warn.conflicts = FALSE)

args <- commandArgs(trailingOnly = TRUE)
out <- args[[1]]
folders <- setNames(args[2:5], c("clicks", "embeddings", "images", "mixed"))
layouts <- c(clicks = args[[6]], mixed = args[[7]])
jars <- args[-(1:7)]
keys <- c(clicks = "int_13", embeddings = "id", images = "label", mixed = "id")
warm_runs <- as.integer(Sys.getenv("BENCH_RUNS", "3"))
connector <- "com.linkedin.spark.datasources.tfrecord.DefaultSource"

clear <- function() unlink(out, recursive = TRUE)

compare <- function(label, peer_name, ours, peer, target,
                    runs = warm_runs, before = clear) {
  times <- replicate(1 + runs, vapply(list(ours, peer), function(job) {
    before()
    system.time(job())[["elapsed"]]
  }, numeric(1)))
  warm <- apply(times[, -1, drop = FALSE], 1, stats::median)
  cat(sprintf(
    "| R: %s | %s | %.3g, %.3g | %.3g, %.3g | %.2fx | %s |\n",
    label, peer_name, times[1, 1], times[2, 1], warm[1], warm[2],
    warm[2] / warm[1], target
  ))
}

config <- spark_config()
config$`sparklyr.shell.driver-memory` <- "4g"
config$sparklyr.connect.jars <- jars
config$`spark.hadoop.parquet.page.verify-checksum.enabled` <- "true"
sc <- spark_connect("local[2]", config = config)

flowers <- sdf_copy_to(sc, iris)
compare(
  "write iris", "spark_write_parquet()",
  function() spark_write_tfrecord(flowers, out),
  function() spark_write_parquet(flowers, out),
  "0.5x",
  runs = 10
)

against_connector <- function(label, table, target) {
  compare(
    label, "spark-tfrecord",
    function() spark_write_tfrecord(table, out),
    function() spark_write_source(table, connector, options = list(path = out)),
    target
  )
}
targets <- list(
  clicks = c("10x", "3x"), embeddings = c("6x", "2x"), images = c("4x", "1.1x"),
  mixed = c("", "")
)
small <- data.frame(digit = 0:9, looked_up = 2L * 0:9)
small <- sdf_broadcast(sdf_copy_to(sc, small))
for (name in if (length(jars) > 0) names(folders)) {
  table <- spark_read_parquet(sc, name, folders[[name]], memory = FALSE)
  label <- paste("Parquet to TFRecord,", name)
  against_connector(label, table, targets[[name]][[1]])
  key <- as.name(keys[[name]])
  table <- table |>
    dplyr::mutate(digit = !!key %% 10L) |>
    dplyr::inner_join(small, "digit")
  against_connector(paste("After a join,", name), table, targets[[name]][[2]])
}

consume <- function(table) spark_write_source(table, "noop", "overwrite")
steps <- list(
  "keep one day of 8" = \(table) consume(dplyr::filter(table, .data$day == 7L)),
  "select 3 columns" = \(table) consume(table[c("int_5", "real_5", "text_5")]),
  "count" = sdf_nrow,
  "take it all from one gzip shard" = consume
)
targets <- setNames(c("2x", "5x", "5x", "6x"), names(steps))
for (name in if (length(jars) > 0) names(layouts)) {
  for (label in names(steps)) {
    layout <- if (grepl("gzip", label)) "gzip" else "days"
    path <- file.path(layouts[[name]], layout)
    ours <- function() spark_read_tfrecord(sc, "ours", path, memory = FALSE)
    schema <- invoke(spark_dataframe(ours()), "schema")
    peer <- function() {
      invoke(spark_session(sc), "read") |>
        invoke("format", connector) |>
        invoke("schema", schema) |>
        invoke("load", path) |>
        sdf_register("peer")
    }
    compare(
      paste0("Read ", name, ", then ", label), "spark-tfrecord",
      function() steps[[label]](ours()), function() steps[[label]](peer()),
      if (name == "clicks") targets[[label]] else ""
    )
  }
}

clear()
spark_read_parquet(sc, "all", folders[["clicks"]], memory = FALSE) |>
  spark_write_tfrecord(out)
spark_disconnect(sc)
numbers <- c(paste0("int_", 0:13), paste0("real_", 0:12))
python <- reticulate::import("sparktfrecord")
compare(
  "read_tfrecord(), clicks' numeric columns", "the same in Python",
  function() read_tfrecord(out, columns = numbers),
  function() python$read_tfrecord(out, columns = numbers),
  "0.5x",
  runs = 4,
  before = gc
)
clear()
