# Extracted from test-read.R:18

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "sparktfrecord", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
skip_without_python("tensorflow_metadata")
path <- local_path()
x <- tibble::tibble(id = 1:2, flag = c(TRUE, NA), tokens = list(1.5, 2.5))
write_tfrecord(x, path)
