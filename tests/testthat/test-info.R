test_that("the summary prints compactly and holds its figures", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(airquality[c("Ozone", "Wind")], path)
  info <- tfrecord_info(path)
  expect_snapshot(info)
  expect_equal(info$records, 153)
  expect_equal(info$features$missing, c(mean(is.na(airquality$Ozone)), 0))
})
