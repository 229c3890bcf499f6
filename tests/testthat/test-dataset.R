test_that("the dataset knows its length and the spec parses it", {
  skip_without_python("tensorflow")
  tf <- reticulate::import("tensorflow")
  path <- local_path()
  write_tfrecord(iris, path, compression = "gzip", max_records_per_file = 60)
  files <- list.files(path, full.names = TRUE)
  for (given in list(path, files, file.path(path, "*"), tf$constant(files))) {
    expect_length(tfrecord_dataset(given, num_parallel_reads = 2), 150)
  }

  records <- tfrecord_dataset(path)$batch(150L)$get_single_element()
  parsed <- tf$io$parse_example(records, tfrecord_spec(path))
  expect_equal(
    as.vector(parsed$Sepal.Width$numpy()),
    iris$Sepal.Width,
    tolerance = 1e-6
  )
})

test_that("sequences get both specs", {
  skip_without_python("tensorflow")
  path <- local_path()
  x <- tibble::tibble(id = 1L, steps = list(list(1:2, 3:4)))
  write_tfrecord(x, path, "SequenceExample")
  expect_equal(
    lapply(tfrecord_spec(path), names),
    list(context_features = "id", sequence_features = "steps")
  )
})

test_that("a sparktf script runs with tfdatasets and keras3 in any order", {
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
})
