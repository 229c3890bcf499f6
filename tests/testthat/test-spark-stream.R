test_that("a stream is written while R is idle, and carries on", {
  sc <- test_connection()
  input <- local_path()
  path <- local_path()
  checkpoint <- local_path()
  for (rows in c(3, 6)) {
    sparklyr::sdf_len(sc, 3, repartition = 1) |>
      sparklyr::spark_write_parquet(input, mode = "append")
    stream <- sparklyr::stream_read_parquet(sc, input) |>
      stream_write_tfrecord(path, checkpoint)
    expect_s3_class(stream, "spark_stream")
    for (attempt in 1:600) {
      if (length(dir(file.path(checkpoint, "commits"))) == rows / 3) break
      Sys.sleep(0.1)
    }
    sparklyr::stream_stop(stream)
    expect_equal(sort(read_tfrecord(path)$id), rep(1:3, each = rows / 3))
  }
})

test_that("an append with a write ID is safe to repeat", {
  table <- sparklyr::sdf_len(test_connection(), 2)
  path <- local_path()
  spark_write_tfrecord(table, path, write_id = list("job", 1))
  expect_warning(
    write_tfrecord(data.frame(id = 9L), path, write_id = list("job", 1)),
    "Nothing was written"
  )
  expect_equal(nrow(read_tfrecord(path)), 2)
})

test_that("a model is a pipeline's stage, and a saved one says what to call", {
  sc <- test_connection()
  skip_without_python("tensorflow")
  skip_if(sparklyr::spark_version(sc) < "4.1", "this needs Spark 4.1")
  keras <- reticulate::import("keras")
  sum <- keras$layers$Dense(1L, kernel_initializer = "ones")
  file <- withr::local_tempfile(fileext = ".keras")
  keras$Sequential(list(keras$Input(list(2L)), sum))$save(file)

  cars <- sparklyr::sdf_copy_to(sc, mtcars, "stage_cars", overwrite = TRUE)
  pipeline <- sparklyr::ml_pipeline(sc) |>
    sparklyr::ft_vector_assembler(c("hp", "cyl"), "features") |>
    ft_tf_predict(file, "features") |>
    sparklyr::ml_fit(cars)
  scored <- sparklyr::ml_transform(pipeline, cars)
  expect_equal(colnames(scored), c(names(mtcars), "features", "prediction"))
  expect_equal(dplyr::pull(scored, prediction), mtcars$hp + mtcars$cyl)

  expect_error(
    sparklyr::ft_dplyr_transformer(cars, spark_tf_predict(cars, file, 1:2)) |>
      dplyr::collect(),
    "use ft_tf_predict"
  )

  saved <- local_path()
  suppressMessages(sparklyr::ml_save(pipeline, saved))
  later <- in_new_session(function(saved, file) {
    sc <- sparklyr::spark_connect("local[1]")
    on.exit(sparklyr::spark_disconnect(sc))
    cars <- sparklyr::sdf_copy_to(sc, mtcars)
    pipeline <- sparklyr::ml_load(sc, saved)
    score <- \() dplyr::pull(sparklyr::ml_transform(pipeline, cars), prediction)
    failure <- tryCatch(score(), error = conditionMessage)
    sparktfrecord::ft_tf_predict(sc, file, "features")
    list(failure = failure, scores = score())
  }, saved, file)
  expect_match(later$failure, "call_ft_tf_predict_again")
  expect_equal(later$scores, mtcars$hp + mtcars$cyl)
})
