library(testthat)
library(sparktfrecord)

test_check("sparktfrecord")
