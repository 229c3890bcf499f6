test_that("the figures of a data frame are R's own", {
  skip_without_python()
  table <- tfrecord_stats(airquality)$table
  of_each <- function(f) unname(sapply(airquality, f, na.rm = TRUE))
  expect_equal(table$feature, names(airquality))
  expect_equal(table$missing, unname(colMeans(is.na(airquality))))
  expect_equal(table$mean, of_each(mean))
  expect_equal(table$sd, of_each(sd))
  expect_equal(table$median, of_each(median))
  expect_equal(table$p95, of_each(\(x, ...) quantile(x, 0.95, ...)))
  expect_identical(table$distinct[[5]], 5)
})

test_that("files and Spark tables give the same figures, and can be compared", {
  sc <- test_connection()
  path <- local_path()
  write_tfrecord(mtcars, path, doubles = "exact")
  stored <- tfrecord_stats(path)
  cars <- sparklyr::sdf_copy_to(sc, mtcars, overwrite = TRUE)
  expect_equal(tfrecord_stats(cars)$table, stored$table)

  large <- dplyr::filter(cars, .data$cyl == 8)
  drift <- tfrecord_stats(large, compare_to = stored)$table$drift
  expect_equal(drift[[2]], mean(mtcars$cyl < 8))
  restored <- unserialize(serialize(stored, NULL))
  expect_error(tfrecord_stats(path, compare_to = restored), "this R session")
})

test_that("statistics print as a report, and plot", {
  skip_without_python()
  flowers <- cbind(iris, day = as.Date("2024-01-01") + 1:150)
  stats <- tfrecord_stats(flowers)
  expect_snapshot(stats)

  file <- withr::local_tempfile(fileext = ".pdf")
  withr::with_pdf(file, plot(stats), compress = FALSE, useKerning = FALSE)
  drawn <- readLines(file, warn = FALSE)
  expect_true(any(grepl("(Petal.Width)", drawn, fixed = TRUE, useBytes = TRUE)))
  expect_true(any(grepl("(setosa)", drawn, fixed = TRUE, useBytes = TRUE)))
  expect_error(plot(stats, "absent"), class = "sparktfrecord_error_argument")
})
