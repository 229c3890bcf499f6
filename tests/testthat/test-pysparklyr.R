test_that("a pysparklyr connection uses its own session", {
  skip_without_spark()
  skip_without_python("grpc_status")
  skip_if_not_installed("pysparklyr")
  port <- sample(20000:30000, 1)
  server <- callr::process$new(
    file.path(Sys.getenv("SPARK_HOME"), "bin", "spark-submit"),
    c(
      "--master", "local[2]", "--conf", "spark.ui.enabled=false",
      "--conf", "spark.connect.grpc.binding.address=127.0.0.1",
      "--conf", paste0("spark.connect.grpc.binding.port=", port),
      "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"
    ),
    wd = withr::local_tempdir()
  )
  withr::defer(server$kill_tree())

  job <- function(port) {
    library(sparktfrecord)
    sc <- sparklyr::spark_connect(
      paste0("sc://127.0.0.1:", port),
      method = "spark_connect",
      version = reticulate::import("pyspark")$`__version__`,
      envname = dirname(dirname(Sys.getenv("RETICULATE_PYTHON")))
    )
    path <- tempfile()
    sparklyr::sdf_copy_to(sc, data.frame(id = 0:3), "given") |>
      dplyr::filter(.data$id > 0) |>
      spark_write_tfrecord(path)

    keras <- reticulate::import("keras")
    layers <- list(keras$Input(list(1L)), keras$layers$Rescaling(2))
    scored <- spark_read_tfrecord(sc, "numbers", path) |>
      spark_tf_predict(keras$Sequential(layers))
    batches <- spark_batches(scored, 2, cache_dir = tempdir())
    c(sort(dplyr::collect(scored)$prediction), length(batches))
  }
  expect_equal(in_new_session(job, port), c(2, 4, 6, 2))
})
