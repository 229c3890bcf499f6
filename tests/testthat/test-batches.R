first_batch <- function(dataset) {
  reticulate::iter_next(dataset$as_numpy_iterator())
}

test_that("columns are chosen with tidyselect", {
  skip_without_python("tensorflow")
  path <- local_path()
  write_tfrecord(cbind(iris, w = 2), path)
  batches <- tfrecord_batches(
    path, 100, where(is.numeric), Species,
    shuffle = FALSE, weight = w, stack = TRUE
  )
  expect_length(batches, 2)
  expect_equal(batches$levels, levels(iris$Species))
  batch <- first_batch(batches)
  measurements <- unname(as.matrix(iris[1:100, 1:4]))
  expect_equal(batch[[1]], measurements, tolerance = 1e-6)
  expect_equal(as.vector(batch[[2]]), rep(0:1, each = 50))
  expect_equal(as.vector(batch[[3]]), rep(2, 100))

  named <- tfrecord_batches(path, features = starts_with("Petal"))
  expect_named(first_batch(named), c("Petal.Length", "Petal.Width"))
  expect_error(tfrecord_batches(path, label = Specie), "Specie")
  expect_error(
    tfrecord_batches(path, shufle = TRUE),
    class = "sparktfrecord_error_argument"
  )
})

test_that("options take R's spellings", {
  skip_without_python("tensorflow")
  path <- local_path()
  x <- tibble::tibble(x = list(1:2, 1:4), gap = c(NA, 1.5), y = c("a", "b"))
  write_tfrecord(x, path)
  expect_error(
    tfrecord_batches(path),
    "\"gap\" has a missing value",
    class = "sparktfrecord_error_data_loss"
  )
  batch <- first_batch(tfrecord_batches(
    path,
    label = y, shuffle = FALSE, levels = factor(c("b", "a")), fill = NA,
    shapes = list(x = c(NA, 2)), pad = c(x = 3), pad_value = -1, bucket_by = x
  ))
  expect_equal(batch[[1]]$x[1, , ], rbind(1:2, -1, -1))
  expect_equal(as.vector(batch[[1]]$gap), c(NaN, 1.5))
  expect_equal(as.vector(batch[[2]]), 1:0)

  numbered <- tfrecord_batches(
    path,
    features = x, label = y, shuffle = FALSE, levels = c(a = 5, b = 2), pad = 1
  )
  expect_equal(as.vector(first_batch(numbered)[[2]]), c(5, 2))

  split <- tfrecord_batches(path, features = x, validation_split = 0.5)
  expect_equal(lengths(split), c(training = 1, validation = 1))
})

test_that("Spark tables and Parquet files give the same batches", {
  sc <- test_connection()
  skip_without_python("tensorflow")
  cars <- sparklyr::sdf_copy_to(sc, mtcars, overwrite = TRUE)
  path <- local_path()
  sparklyr::spark_write_parquet(cars, path)
  expected <- unname(as.matrix(mtcars[c("hp", "cyl")]))
  for (batches in list(
    spark_batches(cars, features = c(hp, cyl), stack = TRUE),
    parquet_batches(path, features = c(hp, cyl), stack = TRUE)
  )) {
    expect_equal(first_batch(batches), expected)
  }

  labels <- data.frame(file = list.files(path, "parquet$"), y = 1)
  samples <- parquet_batches(
    labels,
    label = y, stack = TRUE, pad = "longest",
    file_column = "file", file_values = c("hp", "cyl"), file_root = path
  )
  expect_equal(first_batch(samples)[[1]][1, , ], expected)
})

test_that("fit() runs, is interrupted and exits, in any attach order", {
  skip_without_python("tensorflow")
  skip_if_not_installed("keras3")
  skip_if_not_installed("tfdatasets")
  skip_on_os("windows")
  script <- function(packages) {
    for (name in packages) library(name, character.only = TRUE)
    set_random_seed(1)
    path <- tempfile()
    write_tfrecord(iris, path)
    batches <- tfrecord_batches(
      path, 16,
      label = Species, seed = 1, stack = TRUE, validation_split = 0.2
    )
    model <- keras_model_sequential(4) |>
      layer_dense(32, activation = "relu") |>
      layer_dense(3, activation = "softmax") |>
      compile(optimizer_adam(0.01), "sparse_categorical_crossentropy")
    training <- dataset_prefetch(batches$training)
    history <- fit(
      model, training,
      validation_data = batches$validation, epochs = 20, verbose = 0
    )

    system(paste("sleep 2 && kill -INT", Sys.getpid(), "&"))
    outcome <- tryCatch(
      fit(model, dataset_repeat(training), steps_per_epoch = 1e9, verbose = 0),
      interrupt = function(cnd) "interrupted"
    )
    unfinished <- as_iterator(dataset_repeat(training))
    iter_next(unfinished)
    list(tail(history$metrics$val_loss, 1) < 0.4, outcome)
  }
  packages <- c("sparktfrecord", "keras3", "tfdatasets")
  for (order in list(packages, rev(packages))) {
    expect_equal(in_new_session(script, order), list(TRUE, "interrupted"))
  }
})

test_that("the cache of spark_batches() is its owner's alone", {
  sc <- test_connection()
  skip_without_python("tensorflow")
  skip_on_os("windows")
  folder <- withr::local_tempdir()
  batches <- spark_batches(sparklyr::sdf_len(sc, 3), cache_dir = folder)
  expect_equal(format(file.mode(list.files(folder, full.names = TRUE))), "700")
  expect_length(batches, 1)
})

test_that("a misspelled option is named before its value is looked at", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(iris, path)
  expect_snapshot(error = TRUE, {
    tfrecord_batches(path, labels = Species)
    tfrecord_batches(path, response = Species)
    tfrecord_batches(path, 32, NULL, NULL, NULL, NULL, Species)
  })
})
