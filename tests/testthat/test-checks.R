test_that("wrong arguments are named before Python starts", {
  expect_snapshot(error = TRUE, {
    write_tfrecord(iris, c("a", "b"))
    write_tfrecord(iris, "a", max_records_per_file = 1.5)
    write_tfrecord(iris, "a", compresion = "gzip")
    write_tfrecord(1:3, "a")
    read_tfrecord(NA_character_)
    read_tfrecord("a", schema = c("long", "float"))
    spark_write_tfrecord(iris, "a")
    spark_read_tfrecord(NULL, "name", "a")
  })
  expect_error(read_tfrecord(1), class = "sparktfrecord_error_argument")
})

test_that("loading starts neither Python nor Java", {
  skip_on_cran()
  started <- in_new_session(function() {
    library(sparktfrecord)
    c(reticulate::py_available(), length(sparklyr::spark_connection_find()) > 0)
  })
  expect_equal(started, c(FALSE, FALSE))
})
