test_that("a filter keeps the rows that dplyr's does", {
  path <- local_days()
  all <- read_tfrecord(path)
  x <- 1:10
  limit <- list(x = 1)
  conditions <- rlang::quos(
    x > limit$x, is.na(x) | x %% 2 == 0, .data$x < Inf, !(x %in% c(1, NA)),
    day == as.Date("2024-01-01"), name == all$name[[2]], name == "a\\",
    startsWith(name, "it"), x %in% .env$x & grepl("^b", name)
  )
  for (condition in conditions) {
    expect_equal(
      read_tfrecord(path, filter = !!condition),
      dplyr::filter(all, !!condition)
    )
  }
  text <- "x = 4"
  expect_equal(read_tfrecord(path, filter = text)$x, 4)
  expect_error(read_tfrecord(path, filter = rank(x) == 1), "cannot use")
  expect_error(read_tfrecord(path, filter = nope == 1), "does not have")
})

test_that("every reader takes a filter", {
  path <- local_days()
  batches <- tfrecord_batches(path, 1, x, filter = !is.na(x), output = "numpy")
  expect_length(batches, 3)
  expect_equal(tfrecord_stats(path, filter = x > 1)$rows, 2)
  expect_equal(tfrecord_stats(mtcars, filter = cyl == 4)$rows, 11)

  sc <- test_connection()
  table <- spark_read_tfrecord(sc, path, filter = x > 1, repartition = 3)
  expect_equal(sort(dplyr::pull(table, x)), c(2, 4))
  expect_equal(sparklyr::sdf_num_partitions(table), 3)

  lazy <- spark_read_tfrecord(sc, path, memory = FALSE)
  unlink(file.path(path, "day=2024-01-01"), recursive = TRUE)
  last <- dplyr::filter(lazy, day == as.Date("2024-01-03"))
  expect_equal(dplyr::pull(last, x), 4)
})

test_that("splits are chosen, and bytes are decoded", {
  skip_without_python()
  path <- local_path()
  pixels <- tibble::tibble(x = list(as.raw(1:6)))
  for (name in c("train", "test")) {
    write_tfrecord(pixels, file.path(path, name))
  }
  expect_error(read_tfrecord(path), "holds the splits")
  expect_equal(read_tfrecord(path, split = "all")$split, c("test", "train"))
  expect_equal(tfrecord_info(path)$splits, c(test = 1, train = 1))

  decode <- c(x = "uint8")
  shapes <- list(x = c(2, 3))
  found <- read_tfrecord(path, split = "test", decode = decode, shapes = shapes)
  expect_equal(found$x[1, , ], rbind(1:3, 4:6))
  batches <- tfrecord_batches(
    path,
    split = "test", decode = decode, shapes = shapes, output = "numpy"
  )
  expect_equal(reticulate::iterate(batches)[[1]]$x, found$x)
})

test_that("arrays come back with their shape and type", {
  skip_without_python()
  table <- tibble::tibble(
    whole = array(1:24, c(2, 3, 4)),
    real = matrix(c(0.5, 1, 2, NaN), 2),
    flags = array(c(TRUE, FALSE, TRUE), c(2, 1, 3, 2)),
    text = matrix(letters[1:4], 2)
  )
  expect_identical(round_trip(table), table)
  expect_identical(round_trip(table, "SequenceExample"), table)
})
