test_that("files come back as a named Spark table", {
  sc <- test_connection()
  path <- local_path()
  write_tfrecord(iris, path, doubles = "exact", partition_by = "Species")
  found <- spark_read_tfrecord(sc, "flowers", path)
  expect_equal(dplyr::collect(found)[[1]], iris$Sepal.Length)
  expect_equal(sparklyr::sdf_nrow(dplyr::tbl(sc, "flowers")), 150)
  expect_error(
    spark_read_tfrecord(sc, "flowers", path, overwrite = FALSE),
    "exists"
  )

  lazy <- spark_read_tfrecord(sc, path, columns = "Species", memory = FALSE)
  expect_equal(dplyr::collect(lazy)$Species, as.character(iris$Species))
})

test_that("a schema works as a vector, DDL or a Spark table's own", {
  sc <- test_connection()
  path <- local_path()
  table <- sparklyr::sdf_sql(sc, "SELECT 1 AS id, array(0.5D) AS x")
  spark_write_tfrecord(table, path)
  unlink(list.files(path, "json$", all.files = TRUE, full.names = TRUE))
  expected <- sparklyr::sdf_schema(table)
  schemas <- list(
    c(id = "integer", x = "array<double>"), "id INT, x ARRAY<DOUBLE>",
    table, expected
  )
  for (schema in schemas) {
    found <- spark_read_tfrecord(sc, path = path, schema = schema)
    expect_equal(dplyr::collect(found), dplyr::collect(table))
    expect_equal(sparklyr::sdf_schema(found)$id, expected$id)
  }
})

test_that("other tools' files read into Spark as into R", {
  sc <- test_connection()
  path <- interop_file("tfx_penguin_eval.tfrecord.gz")
  found <- dplyr::collect(spark_read_tfrecord(sc, path))
  expect_equal(found$body_mass_g, read_tfrecord(path)$body_mass_g)
  expect_error(
    spark_read_tfrecord(sc, interop_file("nucleus_bed.tfrecord.gz")),
    "ByteArray",
    class = "sparktfrecord_error_record"
  )
})

test_that("a large table that is not cached is not broadcast", {
  sc <- test_connection()
  path <- local_path()
  write_tfrecord(data.frame(id = 1:150, text = strrep("x", 1e5)), path)
  spark_read_tfrecord(sc, "large", path, memory = FALSE)
  query <- "EXPLAIN SELECT * FROM range(1000000000000) JOIN large USING (id)"
  explained <- dplyr::collect(sparklyr::sdf_sql(sc, query))
  expect_no_match(explained$plan, "Broadcast")
})
