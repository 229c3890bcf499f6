# Extracted from test-dataset.R:70

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "sparktfrecord", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
skip_without_spark()
skip_if_not_installed("keras3")
skip_if_not_installed("tfdatasets")
script <- function(packages) {
    for (name in packages) library(name, character.only = TRUE)
    set_random_seed(1)
    sc <- spark_connect(master = "local")
    path <- tempfile()
    sdf_copy_to(sc, iris) |>
      ft_string_indexer_model("Species", "label", levels(iris$Species)) |>
      spark_write_tfrecord(path = path, write_locality = "local")

    columns <- c(gsub(".", "_", names(iris)[1:4], fixed = TRUE), "label")
    spec <- lapply(columns, \(x) tf$io$FixedLenFeature(shape(), tf$float32))
    dataset <- list.files(path, full.names = TRUE) |>
      tfrecord_dataset() |>
      dataset_map(function(record) {
        row <- tf$io$parse_single_example(record, setNames(spec, columns))
        list(tf$stack(unname(row[columns[1:4]])), row$label)
      }) |>
      dataset_shuffle(150) |>
      dataset_batch(16)
    model <- keras_model_sequential(4) |>
      layer_dense(32, activation = "relu") |>
      layer_dense(3, activation = "softmax") |>
      compile(optimizer_adam(0.01), "sparse_categorical_crossentropy")
    fit(model, dataset, epochs = 20, verbose = 0)

    symbolic <- file_list_dataset(file.path(path, "*")) |>
      read_files(sparktfrecord::tfrecord_dataset) |>
      dataset_batch(1000)
    c(
      which.max(predict(model, rbind(c(4.9, 3.2, 1.4, 0.2)), verbose = 0)),
      length(reticulate::iter_next(reticulate::as_iterator(symbolic)))
    )
  }
others <- c("sparklyr", "tensorflow", "keras3", "tfdatasets")
expect_equal(in_new_session(script, c("sparktfrecord", others)), c(1, 150))
expect_equal(in_new_session(script, c(others, "sparktfrecord")), c(1, 150))
