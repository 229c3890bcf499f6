# The jobs as an R user calls them. bench/run.py passes the folders.
library(sparktfrecord)
library(sparklyr, warn.conflicts = FALSE)

args <- commandArgs(trailingOnly = TRUE)
out <- args[[1]]
folders <- c(clicks = args[[2]], embeddings = args[[3]], images = args[[4]])
keys <- c(clicks = "int_13", embeddings = "id", images = "label")
warm_runs <- as.integer(Sys.getenv("BENCH_RUNS", "2"))
connector <- "com.linkedin.spark.datasources.tfrecord.DefaultSource"

clear <- function() unlink(out, recursive = TRUE)

compare <- function(label, peer_name, ours, peer, target,
                    runs = warm_runs, before = clear) {
  times <- replicate(1 + runs, vapply(list(ours, peer), function(job) {
    before()
    system.time(job())[["elapsed"]]
  }, numeric(1)))
  warm <- apply(times[, -1, drop = FALSE], 1, min)
  cat(sprintf(
    "| R: %s | %s | %.3g, %.3g | %.3g, %.3g | %.2fx | %s |\n",
    label, peer_name, times[1, 1], times[2, 1], warm[1], warm[2],
    warm[2] / warm[1], target
  ))
}

config <- spark_config()
config$`sparklyr.shell.driver-memory` <- "4g"
config$sparklyr.connect.jars <- args[-(1:4)]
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
  clicks = c("6x", "2x"), embeddings = c("3x", "2x"), images = c("2.5x", "1x")
)
for (name in if (length(args) > 4) names(folders)) {
  table <- spark_read_parquet(sc, name, folders[[name]], memory = FALSE)
  label <- paste("Parquet to TFRecord,", name)
  against_connector(label, table, targets[[name]][[1]])
  key <- as.name(keys[[name]])
  table <- table |>
    dplyr::filter(!!key %% 10L != 0L) |>
    dplyr::mutate(derived = !!key * 2L)
  against_connector(paste("Computed table,", name), table, targets[[name]][[2]])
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
