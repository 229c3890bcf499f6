test_that("wrong arguments are named before Python starts", {
  expect_snapshot(error = TRUE, {
    write_tfrecord(iris, c("a", "b"))
    write_tfrecord(iris, "a", max_records_per_file = 1.5)
    write_tfrecord(iris, "a", compresion = "gzip")
    write_tfrecord(iris, "a", partition_by = Species)
    read_tfrecord("a", columns = c(Species, Sepal.Width))
    write_tfrecord(1:3, "a")
    read_tfrecord(NA_character_)
    read_tfrecord("a", schema = c("long", "float"))
    spark_write_tfrecord(iris, "a")
    spark_read_tfrecord(NULL, "name", "a")
  })
  expect_error(read_tfrecord(1), class = "sparktfrecord_error_argument")
})

test_that("the core's messages are spelled as R is", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(tibble::tibble(x = list(1:3), y = 1), path)
  batches <- function(...) tfrecord_batches(path, output = "numpy", ...)
  expect_snapshot(error = TRUE, {
    batches(batch_size = 0)
    batches(batch_size = TRUE)
    batches(stack = c("x", "y"))
    read_tfrecord(path, columns = c("x", "x"))
    read_tfrecord(path, shapes = list(x = c(NA, 2)))
  })
})

test_that("Python's keyword arguments and functions are respelled for R", {
  skip_without_python()
  expect_equal(
    core_calls()$in_r('Use `plan=False`, or keras.Input() for "None".'),
    'Use `plan = FALSE`, or keras_input() for "None".'
  )
})

test_that("loading starts neither Python nor Java", {
  skip_on_cran()
  started <- in_new_session(function() {
    library(sparktfrecord)
    c(reticulate::py_available(), length(sparklyr::spark_connection_find()) > 0)
  })
  expect_equal(started, c(FALSE, FALSE))
})
