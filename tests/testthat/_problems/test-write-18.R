# Extracted from test-write.R:18

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "sparktfrecord", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
skip_without_python()
x <- tibble::tibble(
    flag = c(TRUE, NA, FALSE),
    count = c(1L, NA, -.Machine$integer.max),
    id = bit64::as.integer64(c("9007199254740993", NA, "-1")),
    score = c(0.5, NA, NaN),
    text = c("NA", NA, "\u65e5\u672c"),
    size = ordered(c("low", NA, "high"), c("low", "unused", "high")),
    day = as.Date(c("2024-02-29", NA, "1900-01-01")),
    at = .POSIXct(c(1700000000.123457, NA, -0.5), "Asia/Tokyo"),
    tokens = list(1:3, NULL, integer()),
    one = list(7, 8, 9),
    grid = list(list(1:2, 3L), list(), NULL),
    point = tibble::tibble(x = c(1, NA, 3), name = c("a", NA, "c")),
    rows = list(tibble::tibble(a = 1:2), tibble::tibble(a = 3L), NULL)
  )
expect_identical(round_trip(x), x)
