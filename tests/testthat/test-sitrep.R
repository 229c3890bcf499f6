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

test_that("the report foresees that spark_connect() would find no Spark", {
  skip_without_spark()
  withr::local_envvar(SPARK_HOME = NA)
  withr::local_options(spark.install.dir = withr::local_tempdir())
  skip_if(nrow(sparklyr::spark_installed_versions()) > 0, "Spark is installed")
  spark_row <- function() {
    report <- tfrecord_sitrep()
    report[report$name == "Spark", ]
  }

  row <- spark_row()
  expect_match(row$found, "SPARK_HOME is not set")
  expect_match(row$remedy, "Run Sys.setenv")
  eval(str2lang(sub(".* Run ", "", row$remedy)))
  expect_equal(spark_row()$remedy, "")
  expect_true(file.exists(file.path(Sys.getenv("SPARK_HOME"), "bin")))

  Sys.setenv(SPARK_HOME = withr::local_tempdir())
  expect_match(spark_row()$found, "not found in")
})

test_that("the report sees a JAVA_HOME that was set after Python started", {
  skip_without_spark()
  java <- function() with(tfrecord_sitrep(), remedy[name == "Java"])
  expect_equal(java(), "")
  withr::with_envvar(c(JAVA_HOME = tempdir()), expect_match(java(), "install"))
  expect_equal(java(), "")
})
