# Starts a master and two workers on loopback. Returns the master's URL.
local_standalone <- function(envir = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = envir)
  start <- function(role, ...) {
    log <- tempfile(tmpdir = folder)
    process <- callr::process$new(
      file.path(Sys.getenv("SPARK_HOME"), "bin", "spark-class"),
      c(
        paste0("org.apache.spark.deploy.", role),
        "--host", "127.0.0.1", "--port", "0", "--webui-port", "0", ...
      ),
      # With no PYTHONPATH, the executors' Python lacks this package.
      env = c("current", PYTHONPATH = "", SPARK_SCALA_VERSION = "2.13"),
      stdout = log, stderr = "2>&1", wd = folder, cleanup_tree = TRUE
    )
    # It complains of any process that ends by itself meanwhile.
    withr::defer(try(process$kill_tree(), silent = TRUE), envir)
    log
  }

  log <- start("master.Master")
  for (i in 1:600) {
    Sys.sleep(0.1)
    lines <- readLines(log, warn = FALSE)
    url <- regmatches(lines, regexpr("spark://127.0.0.1:[0-9]+", lines))
    if (length(url) > 0) break
  }
  for (name in c("a", "b")) {
    start("worker.Worker", "-c", "1", "-d", file.path(folder, name), url[[1]])
  }
  url[[1]]
}

test_that("write, read and predict work on a standalone cluster", {
  skip_without_spark()
  skip_without_python("keras")
  skip_if_not(Sys.info()[["sysname"]] == "Linux", "needs Linux's /proc")
  job <- function(master) {
    library(sparktfrecord)
    Sys.unsetenv("PYTHONPATH")
    config <- sparklyr::spark_config()
    config$spark.scheduler.minRegisteredResourcesRatio <- 1
    config$spark.cores.max <- 2
    sc <- sparklyr::spark_connect(master, config = config)
    on.exit(sparklyr::spark_disconnect(sc))
    path <- tempfile()
    numbers <- sparklyr::sdf_len(sc, 4, repartition = 4)
    spark_write_tfrecord(numbers, path)

    keras <- reticulate::import("keras")
    layers <- list(keras$Input(list(1L)), keras$layers$Rescaling(2))
    scored <- spark_read_tfrecord(sc, path) |>
      spark_tf_predict(keras$Sequential(layers)) |>
      dplyr::collect()
    # Each process finds this path in its own working folder.
    unshared <- tryCatch(
      spark_write_tfrecord(numbers, "/proc/self/cwd/out"),
      sparktfrecord_error_path = conditionMessage
    )
    list(sort(scored$prediction), unshared)
  }
  outcome <- in_new_session(job, local_standalone())
  expect_equal(outcome[[1]], c(2, 4, 6, 8))
  expect_match(outcome[[2]], "must share that storage")
})
