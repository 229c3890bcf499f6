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
  expect_equal(list.files(path), c("cyl=6", "cyl=8"))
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
