# Extracted from test-batches.R:33

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "sparktfrecord", path = "..")
attach(test_env, warn.conflicts = FALSE)

# prequel ----------------------------------------------------------------------
first_batch <- function(dataset) {
  reticulate::iter_next(dataset$as_numpy_iterator())
}

# test -------------------------------------------------------------------------
skip_without_python("tensorflow")
path <- local_path()
x <- tibble::tibble(x = list(1:2, 1:4), gap = c(NA, 1.5), y = c("a", "b"))
write_tfrecord(x, path)
