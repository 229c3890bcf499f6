# bench/shape_jobs.py's jobs, with ours called through the R package. Takes
# that folder, the connector's JARs, and any words that narrow the run.
library(sparktfrecord)

args <- commandArgs(trailingOnly = TRUE)
jars <- grep("[.]jar$", args, value = TRUE)
jobs <- reticulate::import_from_path("shape_jobs", args[[1]])

config <- sparklyr::spark_config()
config$`sparklyr.shell.driver-memory` <- "4g"
config$sparklyr.connect.jars <- jars
sc <- sparklyr::spark_connect("local[2]", config = config)

# R's table stays here, and Python gets a word that stands for it.
held <- new.env()
handle <- function(x) {
  held$table <- x
  "<table>"
}
call <- function(name, ...) {
  args <- list(...)
  if (identical(args[[1]], "<table>")) {
    args[[1]] <- quote(held$table)
  }
  result <- do.call(name, args)
  if (name == "spark_tf_predict") {
    sparktfrecord:::python_table(result)
  } else if (reticulate::is_py_object(result)) {
    result
  }
}

api <- reticulate::import("types")$SimpleNamespace(
  call = call,
  table = function(shape) {
    handle(read_tfrecord(as.character(shape$folder / "records")))
  },
  spark = function() list(sparktfrecord:::python_session(sc), length(jars) > 0),
  # An R user of a peer gets a dplyr table too, which takes sparklyr a while.
  handed_to_user = function(table) {
    sparktfrecord:::python_table(sparktfrecord:::sparklyr_table(table, sc))
  },
  spark_table = function(path) {
    handle(sparklyr::spark_read_parquet(sc, "given", path, memory = FALSE))
  },
  spark_read = function(path) {
    table <- spark_read_tfrecord(sc, "read", path, memory = FALSE)
    sparktfrecord:::python_table(table)
  }
)
jobs$run(api, as.list(setdiff(args[-1], jars)))
sparklyr::spark_disconnect(sc)
