skip_without_python <- function(module = "numba") {
  testthat::skip_on_cran()
  testthat::skip_if_not(
    reticulate::py_module_available(module),
    paste("Python has no", module)
  )
}

skip_without_spark <- function() {
  skip_without_python()
  testthat::skip_if(Sys.getenv("SPARK_HOME") == "", "SPARK_HOME is not set")
}

local_path <- function(..., envir = parent.frame()) {
  file.path(withr::local_tempdir(.local_envir = envir), "data", ...)
}

interop_file <- function(name) {
  path <- testthat::test_path("..", "..", "..", "shared", "interop", name)
  testthat::skip_if_not(
    file.exists(path),
    "files written by other tools are not at ../shared/interop"
  )
  normalizePath(path)
}

# One connection for all the tests, opened away from the source folder.
shared <- new.env()
test_connection <- function() {
  skip_without_spark()
  if (is.null(shared$sc)) {
    # On sparklyr's usual port, other sessions would register with this JVM,
    # which ends if one of them is killed while they talk.
    config <- sparklyr::spark_config()
    config$sparklyr.gateway.port <- 8870
    shared$sc <- withr::with_dir(
      tempdir(),
      sparklyr::spark_connect("local[2]", config = config)
    )
    ending <- testthat::teardown_env()
    withr::defer(sparklyr::spark_disconnect(shared$sc), ending)
  }
  shared$sc
}

local_setting <- function(sc, name, value, envir = parent.frame()) {
  conf <- sparklyr::invoke(sparklyr::spark_session(sc), "conf")
  sparklyr::invoke(conf, "set", name, value)
  withr::defer(sparklyr::invoke(conf, "unset", name), envir)
}

round_trip <- function(x, ...) {
  path <- local_path()
  write_tfrecord(x, path, ...)
  read_tfrecord(path)
}

# Runs a function in an R process of its own, which must end by itself.
# `.output` can name a file for all that the process prints.
in_new_session <- function(func, ..., .output = NULL) {
  testthat::skip_if(
    Sys.getenv("SKIP_SLOW_TESTS") == "true",
    "a new session is slow, so only `make test-all` starts one"
  )
  # callr loses an error that is a Python object, so pass on its text.
  run <- function(func, args, wait) {
    # Some tests connect before they load the package, and so lack its wait.
    options(sparklyr.connect.aftersubmit = function() {
      Sys.sleep(0.1)
      lapply(list.files(tempdir(), "_spark[.]log$", full.names = TRUE), wait)
    })
    tryCatch(do.call(func, args), error = \(cnd) stop(conditionMessage(cnd)))
  }
  wait <- utils::removeSource(sparktfrecord:::wait_for_gateway)
  environment(func) <- environment(wait) <- globalenv()
  callr::r(
    run, list(func, list(...), wait),
    wd = withr::local_tempdir(), timeout = 240,
    stdout = .output, stderr = if (!is.null(.output)) "2>&1"
  )
}

messy_table <- function() {
  tibble::tibble(
    age = c(20, NA, 40, 60),
    visits = c(1L, 2L, NA, 6L),
    month = c(1, 2, 2, 2),
    city = c("b", "a", NA, "a"),
    day = as.Date(c("2024-01-01", NA, "2024-01-03", "2024-01-05")),
    status = factor(c("late", "early", "late", "late"), c("late", "early"))
  )
}

local_messy_files <- function(envir = parent.frame()) {
  skip_without_python("tensorflow")
  path <- local_path(envir = envir)
  write_tfrecord(messy_table(), path)
  path
}

local_days <- function(envir = parent.frame()) {
  skip_without_python("sqlglot")
  path <- local_path(envir = envir)
  days <- tibble::tibble(
    x = c(1, 2, NA, 4),
    name = c("it's", "b' OR TRUE --", NA, "a\\"),
    day = as.Date("2024-01-01") + c(0, 0, 1, 2)
  )
  write_tfrecord(days, path, partition_by = "day")
  path
}
