test_that("numpy batches iterate as R arrays, resume and balance", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(cbind(iris, id = 1:150)[1:110, ], path)
  open <- function(...) {
    tfrecord_batches(path, 30, id, Species, output = "numpy", ...)
  }
  batches <- open()
  epoch <- reticulate::iterate(batches, simplify = FALSE)
  expect_length(batches, 4)
  expect_true(is.array(epoch[[1]][[1]]$id))
  expect_setequal(unlist(lapply(epoch, \(batch) batch[[1]]$id)), 1:110)
  expect_equal(
    reticulate::iterate(open(initial_step = 2), simplify = FALSE),
    epoch[3:4]
  )
  weights <- c(setosa = 1, versicolor = 0, virginica = 1)
  drawn <- reticulate::iterate(open(balance = weights), \(batch) batch[[2]])
  expect_equal(as.vector(table(unlist(drawn))), c(55, 55))
})

test_that("a condition holds out the rows that dplyr would keep", {
  skip_without_python()
  x <- tibble::tibble(
    id = 1:6,
    n = c(-7, 0, 2, NA, 5, 8),
    `odd name` = c("it's", "a\\", NA, "' OR 1 = 1 --", "b", "c"),
    day = as.Date("2024-01-01") + 0:5 * 40
  )
  path <- local_path()
  write_tfrecord(x, path)
  text <- x$`odd name`[c(1, 2, 4)]
  conditions <- quos(
    n > 1 & !is.na(`odd name`),
    `odd name` %in% text,
    !(`odd name` %in% c("b", NA)),
    `odd name` == text[[3]],
    n %% 3 == 2,
    day >= as.Date("2024-03-01") | -n / 2 > 3
  )
  for (condition in conditions) {
    batches <- tfrecord_batches(
      path,
      features = id, validation = !!condition, output = "numpy"
    )
    expected <- dplyr::filter(x, !!condition)
    expect_equal(batches_rows(batches$validation), expected)
  }
  expect_error(
    tfrecord_batches(path, validation = rank(n) > 1),
    "cannot use `rank\\(n\\)`",
    class = "sparktfrecord_error_argument"
  )
})

test_that("held-out rows can be had on Spark, and with their predictions", {
  sc <- test_connection()
  skip_without_python("keras")
  cars <- sparklyr::sdf_copy_to(sc, mtcars, overwrite = TRUE)
  by_condition <- spark_batches(cars, features = hp, validation = cyl == 4)
  on_spark <- dplyr::collect(batches_rows(by_condition$validation, cars))
  expect_equal(on_spark$cyl, rep(4, 11))

  batches <- spark_batches(
    cars,
    features = hp, label = mpg, stack = TRUE,
    validation_split = 0.5, split_by = carb
  )
  held_out <- dplyr::collect(batches_rows(batches$validation, cars))
  expect_false(any(held_out$carb %in% batches_rows(batches$training)$carb))
  keras <- reticulate::import("keras")
  input <- keras_inputs(batches)
  same <- keras$layers$Dense(1L, kernel_initializer = "ones")
  scored <- batches_predict(batches$validation, keras$Model(input, same(input)))
  expect_equal(sort(scored$prediction), sort(held_out$hp))
  expect_equal(scored$prediction, scored$hp)
})

test_that("`inputs` says which tensors fill a model's one input", {
  skip_without_python("tensorflow")
  path <- local_path()
  write_tfrecord(mtcars, path)
  batches <- tfrecord_batches(path, features = c(hp, cyl, gear))
  keras <- reticulate::import("keras")
  total <- keras$layers$Dense(1L, kernel_initializer = "ones")
  model <- keras$Sequential(list(keras$Input(list(2L)), total))

  expect_error(batches_predict(batches, model), "in order, in `inputs`")
  scored <- batches_predict(batches, model, inputs = c(hp, gear))
  expect_equal(scored$prediction, mtcars$hp + mtcars$gear)
})
