linear_model <- function() {
  keras <- reticulate::import("keras")
  model <- keras$Sequential(list(
    keras$Input(list(2L), name = "pair"),
    keras$layers$Dense(1L)
  ))
  model$set_weights(list(matrix(c(1, 10)), array(0.5)))
  model
}

test_that("one call gives the prediction column", {
  sc <- test_connection()
  skip_without_python("keras")
  model <- linear_model()
  file <- withr::local_tempfile(fileext = ".keras")
  model$save(file)
  cars <- sparklyr::sdf_copy_to(sc, mtcars, overwrite = TRUE)
  for (scored in list(
    spark_tf_predict(cars, model, c("hp", "cyl")),
    spark_tf_predict(cars, file, list(pair = c("hp", "cyl")))
  )) {
    found <- dplyr::collect(scored)
    expect_named(found, c(names(mtcars), "prediction"))
    expect_equal(found$prediction, found$hp + 10 * found$cyl + 0.5)
  }
  expect_error(
    spark_tf_predict(cars, model),
    "The model takes \"pair\"",
    class = "sparktfrecord_error_schema"
  )
})

test_that("another tool's SavedModel scores a Spark table", {
  sc <- test_connection()
  skip_without_python("tensorflow")
  model <- interop_file("savedmodel_half_plus_two_tf1")
  scored <- spark_tf_predict(sparklyr::sdf_len(sc, 3), model, c(x = "id"))
  expect_equal(dplyr::collect(scored)$y, c(2.5, 3, 3.5))
})

test_that("the batch job runs here and on Spark", {
  skip_without_python("keras")
  model <- linear_model()
  input <- withr::local_tempfile(lines = c("[1, 2]", "[3]", "[5, 6]"))
  for (master in list(NULL, test_connection())) {
    summary <- batch_predict(input, model, local_path(), master = master)
    expect_output(print(summary), "3 inputs: 2 results, 1 error$")
    expect_equal(
      readLines(summary$result_files),
      c("{\"prediction\": [21.5]}", "{\"prediction\": [65.5]}")
    )
  }
})
