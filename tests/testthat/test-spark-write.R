test_that("a Spark table is written in each mode", {
  sc <- test_connection()
  path <- local_path()
  cars <- sparklyr::sdf_copy_to(sc, mtcars, overwrite = TRUE)
  catalog <- sparklyr::invoke(sparklyr::spark_session(sc), "catalog")
  sparklyr::invoke(catalog, "cacheTable", "mtcars")
  expect_invisible(spark_write_tfrecord(cars, path))
  expect_equal(read_tfrecord(path)$mpg, mtcars$mpg, tolerance = 1e-6)
  expect_error(
    spark_write_tfrecord(cars, path),
    class = "sparktfrecord_error_path_exists"
  )
  spark_write_tfrecord(cars, path, "Example", "local", "append")
  spark_write_tfrecord(cars, path, mode = "ignore")
  expect_equal(tfrecord_info(path)$records, 64)

  cars |>
    dplyr::filter(.data$cyl > 4) |>
    spark_write_tfrecord(path, mode = "overwrite", partition_by = "cyl")
  expect_setequal(list.files(path), c("_SUCCESS", "cyl=6", "cyl=8"))
  expect_true(sparklyr::invoke(catalog, "isCached", "mtcars"))
})

test_that("a failure on an executor is a short, classed error", {
  sc <- test_connection()
  table <- sparklyr::sdf_sql(sc, "SELECT array(1, NULL) AS tokens")
  path <- local_path()
  expect_snapshot(spark_write_tfrecord(table, path), error = TRUE)
  error <- expect_error(
    spark_write_tfrecord(table, path),
    class = "sparktfrecord_error_data_loss"
  )
  expect_match(error$spark_trace, "Traceback")
  expect_false(file.exists(path))
})

test_that("an interrupt cancels the job, cleans up and leaves R working", {
  skip_without_spark()
  skip_on_os("windows")
  outcome <- in_new_session(function() {
    library(sparktfrecord)
    sc <- sparklyr::spark_connect("local[2]")
    spark_write_tfrecord(sparklyr::sdf_len(sc, 2), tempfile())
    query <- "SELECT * FROM range(10000000000000) WHERE hash(id) % 1000 = 0"
    path <- tempfile()
    interrupted <- function(code) {
      system(paste("sleep 3 && kill -INT", Sys.getpid(), "&"))
      tryCatch(code, interrupt = function(cnd) "interrupted")
    }
    list(
      interrupted(spark_write_tfrecord(sparklyr::sdf_sql(sc, query), path)),
      file.exists(path),
      sparklyr::sdf_nrow(sparklyr::sdf_len(sc, 5)),
      interrupted(Sys.sleep(20))
    )
  })
  expect_equal(outcome, list("interrupted", FALSE, 5, "interrupted"))
})

test_that("an overwrite follows the session's partitionOverwriteMode", {
  sc <- test_connection()
  path <- local_path()
  write_tfrecord(data.frame(day = 1:3, x = 1:3), path, partition_by = "day")
  local_setting(sc, "spark.sql.sources.partitionOverwriteMode", "dynamic")
  day <- function(x) {
    sparklyr::sdf_sql(sc, paste("SELECT 3 AS day,", x, "AS x"))
  }
  spark_write_tfrecord(day(30), path, mode = "overwrite", partition_by = "day")
  expect_equal(read_tfrecord(path)$x, c(1, 2, 30))

  skip_if(sparklyr::spark_version(sc) < "4.0", "the data source needs Spark 4")
  sparklyr::spark_write_source(
    day(31), "tfrecord",
    mode = "overwrite", options = list(path = path, partitionBy = "day")
  )
  expect_equal(read_tfrecord(path)$x, c(1, 2, 31))
})

test_that("encryption that we cannot honour is never dropped", {
  sc <- test_connection()
  local_setting(sc, "fs.s3a.endpoint", "127.0.0.1:9")
  local_setting(sc, "fs.s3a.encryption.algorithm", "SSE-C")
  expect_error(
    spark_write_tfrecord(sparklyr::sdf_len(sc, 1), "s3a://bucket/data"),
    "fs.s3a.encryption.algorithm",
    class = "sparktfrecord_error_setup"
  )
})

test_that("Parquet that executors read themselves gives Spark's rows", {
  sc <- test_connection()
  input <- local_path()
  write <- function(text, path) {
    query <- paste0("SELECT 9 AS Day, '", text, "' AS text")
    sparklyr::spark_write_parquet(sparklyr::sdf_sql(sc, query), path)
  }
  write("at the root", input)
  write("in a partition", file.path(input, "day=1"))
  table <- sparklyr::spark_read_parquet(sc, "stored", input, memory = FALSE)
  path <- local_path()
  spark_write_tfrecord(table, path)
  expect_equal(read_tfrecord(path), dplyr::collect(table))

  stamped <- dplyr::mutate(table, at = dplyr::sql("now()")) |>
    sparklyr::spark_dataframe()
  times <- replicate(2, {
    spark_write_tfrecord(stamped, path, mode = "overwrite")
    read_tfrecord(path)$at
  })
  expect_gt(times[[2]], times[[1]])
})

test_that("damaged Parquet and a table with a log are refused", {
  sc <- test_connection()
  skip_without_python("tensorflow")
  input <- local_path()
  sparklyr::sdf_sql(sc, "SELECT id + 0.5D AS x FROM range(0, 1000, 1, 1)") |>
    sparklyr::spark_write_parquet(input, options = list(compression = "none"))
  file <- list.files(input, "parquet$", full.names = TRUE)
  content <- readBin(file, "raw", file.size(file))
  content[[4000]] <- xor(content[[4000]], as.raw(1))
  writeBin(content, file)
  table <- sparklyr::spark_read_parquet(
    sc, "damaged", input,
    columns = c(x = "double"), memory = FALSE
  )
  expect_error(spark_write_tfrecord(table, local_path()), "checksum")

  dir.create(file.path(input, "_delta_log"))
  expect_error(parquet_batches(input), "is a Delta table")
})
