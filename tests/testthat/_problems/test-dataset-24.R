# Extracted from test-dataset.R:24

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "sparktfrecord", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
skip_without_python("tensorflow")
path <- local_path()
x <- tibble::tibble(id = 1L, steps = list(list(1:2, 3:4)))
write_tfrecord(x, path, "SequenceExample")
