test_that("loading may follow connecting, and a session may reconnect", {
  skip_without_spark()
  counts <- in_new_session(function() {
    Sys.unsetenv(c("PYSPARK_PYTHON", "PYTHONPATH"))
    vapply(1:2, function(rows) {
      sc <- sparklyr::spark_connect("local")
      on.exit(sparklyr::spark_disconnect(sc))
      library(sparktfrecord)
      path <- tempfile()
      spark_write_tfrecord(sparklyr::sdf_len(sc, rows), path)
      sparklyr::sdf_nrow(spark_read_tfrecord(sc, path))
    }, numeric(1))
  })
  expect_equal(counts, c(1, 2))
})

test_that("a gateway connection works with Spark's own copy of pyspark", {
  skip_without_spark()
  outcome <- in_new_session(function() {
    owner <- sparklyr::spark_connect("local")
    on.exit(sparklyr::spark_disconnect(owner))
    port <- owner$config$sparklyr.gateway.port
    port <- if (is.null(port)) 8880 else port
    master <- sprintf("sparklyr://localhost:%s/%s", port, owner$sessionId)
    sc <- sparklyr::spark_connect(master)
    # As in a notebook's Python, where pip has not installed pyspark.
    attach <- reticulate::import("sparktfrecord.r.attach")
    attach$`_installed_version` <- function() NULL
    path <- tempfile()
    sparktfrecord::spark_write_tfrecord(sparklyr::sdf_len(sc, 3), path)
    list(
      method = sc$method,
      ids = sort(sparktfrecord::read_tfrecord(path)$id),
      pyspark = reticulate::import("pyspark")$`__file__`
    )
  })
  expect_equal(outcome[1:2], list(method = "gateway", ids = 1:3))
  expect_match(outcome$pyspark, "pyspark.zip", fixed = TRUE)
})

test_that("a driver on another machine is refused by name", {
  livy <- structure(list(), class = c("livy_connection", "spark_connection"))
  expect_error(
    attachment(livy),
    "same machine as R",
    class = "sparktfrecord_error_setup"
  )
})

test_that("the gateway is on loopback, needs its secret and ends with Spark", {
  skip_without_spark()
  skip_without_python("psutil")
  outcome <- in_new_session(function() {
    sc <- sparklyr::spark_connect("local")
    attached <- sparktfrecord:::attachment(sc)
    port <- attached$python$`_gateway`$gateway_parameters$port
    addresses <- function() {
      sockets <- reticulate::import("psutil")$net_connections()
      is_ours <- \(x) x$status == "LISTEN" && x$laddr$port == port
      vapply(Filter(is_ours, sockets), \(x) x$laddr$ip, "")
    }
    open <- addresses()
    socket <- socketConnection("127.0.0.1", port, blocking = TRUE, timeout = 9)
    writeLines(c("c", "t", "toString", "e"), socket)
    reply <- readLines(socket, 1)
    sparklyr::spark_disconnect(sc)
    for (i in 1:100) if (length(addresses()) > 0) Sys.sleep(0.1)
    list(open = open, reply = reply, closed = addresses())
  })
  expect_match(outcome$open, "127.0.0.1$")
  expect_match(outcome$reply, "Authentication error")
  expect_length(outcome$closed, 0)
})

test_that("disconnecting lets go of the JVM, and prints nothing", {
  skip_without_spark()
  skip_without_python("psutil")
  output <- withr::local_tempfile()
  session <- function() {
    library(sparktfrecord)
    threads <- function() {
      Sys.sleep(2)
      running <- reticulate::import("threading")$enumerate()
      sum(grepl("FinalizerWorker", lapply(running, \(x) class(x)[[1]])))
    }
    sc <- sparklyr::spark_connect("local[1]")
    counts <- threads()
    sparklyr::spark_disconnect(sc)
    counts <- c(counts, threads())
    hook <- getOption("sparklyr.connect.ondisconnect")

    # A hook of the user's takes the place of ours. This one has the JVM end
    # with a message from Python unread, which is otherwise rare.
    end_unread <- function() {
      jvm$suspend()
      client$garbage_collect_object("dropped")
      Sys.sleep(2)
      jvm$kill()
      Sys.sleep(0.5)
    }
    config <- list(sparklyr.connect.ondisconnect = end_unread)
    sc <- sparklyr::spark_connect("local[1]", config = config)
    gateway <- sc$state$sparktfrecord$python$`_gateway`
    client <- gateway$`_gateway_client`
    pid <- gateway$jvm$java$lang$ProcessHandle$current()$pid()
    jvm <- reticulate::import("psutil")$Process(pid)
    counts <- c(counts, threads())
    sparklyr::spark_disconnect(sc)

    sc <- sparklyr::spark_connect("local[1]")
    list(counts = c(counts, threads()), hook = hook)
  }
  outcome <- in_new_session(session, .output = output)
  expect_equal(readLines(output), character())
  expect_equal(outcome, list(counts = c(1, 0, 1, 1), hook = NULL))
})
