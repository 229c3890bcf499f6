test_that("the data source serves sparklyr's own functions", {
  sc <- test_connection()
  skip_if(sparklyr::spark_version(sc) < "4.0", "the data source needs Spark 4")
  path <- local_path()
  sparklyr::spark_write_source(
    sparklyr::sdf_len(sc, 3),
    "tfrecord",
    mode = "overwrite",
    options = list(path = path, codec = "gzip")
  )
  found <- sparklyr::spark_read_source(sc, "source", path, "tfrecords")
  expect_equal(dplyr::collect(found)$id, 1:3)
})

test_that("an option that the data source cannot honour is refused by name", {
  sc <- test_connection()
  skip_if(sparklyr::spark_version(sc) < "4.0", "the data source needs Spark 4")
  path <- local_path()
  write_tfrecord(data.frame(x = 1L), path)
  withr::local_options(sparklyr.simple.errors = TRUE)
  expect_error(
    sparklyr::spark_read_source(
      sc, "source", path, "tfrecord",
      options = list(modifiedAfter = "2020-01-01T00:00:00")
    ),
    "cannot honour the option modifiedAfter"
  )
})
