test_that("the plan's options are tidy-select", {
  batches <- tfrecord_batches(
    local_messy_files(),
    label = status, shuffle = FALSE,
    impute = list(where(is.numeric) & !month ~ "median", visits = "mean"),
    fill = list(day = as.Date("2024-02-01")),
    normalize = where(is.numeric), encode = c(city, month),
    max_vocabulary = c(month = 1), stack = list(numbers = where(is.numeric))
  )
  expect_snapshot(batches)
  plan <- batches$plan
  expect_equal(plan$stacked_columns, list(numbers = c("age", "visits")))
  expect_equal(plan$vocabulary_sizes, list(month = 2, city = 3))
  expect_equal(plan$means, list(age = 40, visits = 3))
  expect_equal(plan$fills$day, as.Date("2024-02-01"))

  features <- reticulate::iter_next(batches$as_numpy_iterator())[[1]]
  expect_equal(features$numbers[, 1], c(-1, 0, 0, 1))
  expect_equal(as.vector(features$city), c(2, 1, 0, 1))
  expect_equal(as.vector(features$month), c(0, 1, 1, 1))
  expect_named(keras_inputs(batches), c("numbers", "month", "city", "day"))
})

test_that("options can come from variables, and a plan from its file", {
  path <- local_messy_files()
  text <- "city"
  is_scaled <- TRUE
  batches <- tfrecord_batches(
    path,
    label = status, impute = "median", encode = text, normalize = is_scaled,
    validation_split = 0.25
  )
  expect_named(batches$training$plan$means, c("age", "visits", "month", "day"))
  file <- withr::local_tempfile(fileext = ".json")
  batches$training$plan$save(file)
  for (plan in list(file, batches, batches$training)) {
    again <- tfrecord_batches(path, plan = plan)
    expect_equal(again$plan$fills, batches$training$plan$fills)
  }
  expect_error(
    tfrecord_batches(path, plan = file, pad = 3),
    "already settles `pad`",
    class = "sparktfrecord_error_argument"
  )
})

test_that("a model is scored with its plan, and refused without it", {
  sc <- test_connection()
  skip_without_python("keras")
  table <- sparklyr::sdf_copy_to(sc, messy_table(), "messy", overwrite = TRUE)
  batches <- spark_batches(
    table,
    features = c(age, visits, month), label = status,
    levels = c("early", "late"), impute = "median", stack = TRUE
  )
  keras <- reticulate::import("keras")
  input <- keras_inputs(batches)
  model <- keras$Model(input, keras$layers$Dense(1L)(input))
  model$set_weights(list(matrix(c(1, 0, 0)), array(-30)))
  saved <- export_model(model, local_path(), batches)

  for (scored in list(
    spark_tf_predict(table, model, plan = batches),
    spark_tf_predict(table, saved)
  )) {
    found <- dplyr::collect(scored)
    expect_equal(found$predicted_label, c("early", "late", "late", "late"))
    expected <- stats::plogis(c(-10, 10, 10, 30))
    expect_equal(found$probability_late, expected, tolerance = 1e-6)
  }
  expect_error(
    spark_tf_predict(table, model, age:month),
    "prepared otherwise",
    class = "sparktfrecord_error_argument"
  )
  plain <- spark_tf_predict(table, model, where(is.numeric), plan = FALSE)
  expect_equal(dplyr::collect(plain)$prediction, c(-10, NA, NA, 30))

  files <- local_messy_files()
  summary <- batch_predict(
    files, saved, local_path(),
    output_file_format = "tfrecord"
  )
  results <- read_tfrecord(summary$result_files)
  expect_equal(results$predicted_label, found$predicted_label)
  summary <- batch_predict(
    files, model, local_path(),
    inputs = list(features = c(age, visits, month)), plan = FALSE
  )
  expect_equal(c(summary$results, summary$errors), c(2, 2))
})

test_that("a model of keras_inputs() takes odd names with no warning", {
  skip_without_python("tensorflow")
  path <- local_path()
  write_tfrecord(tibble::tibble(`sepal length` = 0.5), path)
  inputs <- keras_inputs(tfrecord_batches(path))
  keras <- reticulate::import("keras")
  printed <- reticulate::py_capture_output(
    keras$Model(inputs, keras$layers$Dense(1L)(inputs[[1]]))
  )
  expect_no_match(printed, "must match the names")
})
