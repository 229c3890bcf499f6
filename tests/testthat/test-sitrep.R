test_that("a sparklyr and dbplyr that do not pair get a remedy", {
  pairing <- function(sparklyr, dbplyr) {
    sparklyr_pairing(package_version(sparklyr), package_version(dbplyr))
  }
  expect_match(pairing("1.9.3", "2.6.0")$remedy, "install dbplyr 2.5")
  expect_equal(pairing("1.9.3", "2.5.2")$remedy, "")
})

test_that("the report covers the driver and the executors", {
  report <- tfrecord_sitrep(test_connection())
  expect_contains(report$name, c("Java", "Driver numba", "Executor numba"))
  expect_output(print(report), "Executor Python: 3")
})
