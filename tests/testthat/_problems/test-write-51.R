# Extracted from test-write.R:51

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "sparktfrecord", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
skip_without_python()
x <- tibble::tibble(id = 123456789, measure = 0.1)
expect_error(
    round_trip(x),
    "123456789 would become 123456792",
    class = "sparktfrecord_error_data_loss"
  )
