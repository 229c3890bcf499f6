test_that("R connects only once the JVM's log says that it listens", {
  skip_without_spark()
  outcome <- in_new_session(function() {
    options(sparklyr.connect.aftersubmit = NULL)
    library(sparktfrecord)
    seen <- new.env()
    # sparklyr reads this setting each time that it starts to try the port.
    config <- list(sparklyr.connect.timeout = function() {
      log <- list.files(tempdir(), "_spark[.]log$", full.names = TRUE)
      seen$log <- c(seen$log, list(unlist(lapply(log, readLines))))
      60
    })
    sc <- sparklyr::spark_connect("local", config = config)
    sparklyr::spark_disconnect(sc)
    list(log = seen$log[[1]], hook = getOption("sparklyr.events.aftersubmit"))
  })
  expect_match(outcome$log, "is waiting for sparklyr client", all = FALSE)
  expect_null(outcome$hook)
})

test_that("the wait ends when the JVM fails, or after its time", {
  failed <- withr::local_tempfile(lines = "Error: Master must start with yarn")
  expect_lt(system.time(wait_for_gateway(failed))[["elapsed"]], 10)
  expect_gte(system.time(wait_for_gateway(tempfile(), 0.3))[["elapsed"]], 0.25)
})

test_that("there is no wait where the log cannot end it", {
  shell <- function(...) list(output_file = "spark.log", ...)
  expect_true(logs_its_gateway(shell(shell_args = list("--master", "yarn"))))
  expect_false(logs_its_gateway(shell(console_log = TRUE)))
  expect_false(logs_its_gateway(shell(batch = "job.R")))
  expect_false(
    logs_its_gateway(shell(shell_args = list("--deploy-mode", "cluster")))
  )
})
