test_that("pack_environment() checks its arguments before it packs", {
  class <- "sparktfrecord_error_argument"
  expect_error(pack_environment(1), "single string", class = class)
  skip_without_python()
  path <- withr::local_tempfile(fileext = ".tar.gz")
  expect_error(pack_environment(path, "local"), "no archive", class = class)
  expect_error(pack_environment(path, exclude = "isal"), "isal", class = class)
  expect_false(file.exists(path))
})
