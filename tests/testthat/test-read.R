test_that("rows can be limited, streamed and selected", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(data.frame(x = 1:5, y = letters[1:5]), path)
  expect_identical(read_tfrecord(path, n_max = 2)$x, 1:2)
  expect_named(read_tfrecord(path, columns = "y"), "y")

  next_batch <- read_tfrecord(path, batch_size = 3)
  expect_identical(next_batch()$x, 1:3)
  expect_identical(next_batch()$y, c("d", "e"))
  expect_null(next_batch())
})

test_that("a schema works in each of R's forms", {
  skip_without_python("tensorflow_metadata")
  path <- local_path()
  x <- tibble::tibble(id = 1:2, flag = c(TRUE, NA), tokens = list(1.5, 2.5))
  write_tfrecord(x, path)
  file <- withr::local_tempfile(fileext = ".pbtxt")
  saved <- tfrecord_schema(path, file)
  expect_output(print(saved), "name: \"tokens\"")
  unlink(list.files(path, "json$", all.files = TRUE, full.names = TRUE))

  named <- c(id = "integer", flag = "logical", tokens = "array<numeric>")
  ddl <- "id INT, flag BOOLEAN, tokens ARRAY<DOUBLE>"
  for (schema in list(named, as.list(named), ddl, saved, file)) {
    expect_identical(read_tfrecord(path, schema), x)
  }
  expect_identical(read_tfrecord(path, named[1]), x[1])
})

test_that("values that R's own types cannot hold are not changed", {
  skip_without_python()
  path <- local_path()
  table <- reticulate::py_run_string(local = TRUE, paste(
    "import decimal, pyarrow as pa",
    "table = pa.table({'int': pa.array([-2**31], pa.int32()),",
    "  'long': [-2**63], 'short': [decimal.Decimal('0.07')], 'nul': ['a\\0b'],",
    "  'wide': [decimal.Decimal('12345678901234567.89')],",
    "  'map': pa.array([[('k', 1.5)]], pa.map_(pa.string(), pa.float64()))})",
    sep = "\n"
  ))$table
  write_tfrecord(table, path, doubles = "exact")
  found <- read_tfrecord(path)
  expect_identical(as.character(found$int), "-2147483648")
  expect_identical(found$long, "-9223372036854775808")
  expect_identical(found$short, 0.07)
  expect_identical(found$wide, "12345678901234567.89")
  expect_identical(found$nul[[1]], as.raw(c(97, 0, 98)))
  expect_identical(found$map, list(tibble::tibble(key = "k", value = 1.5)))
})

test_that("damage is an error, or on request a warning", {
  skip_without_python()
  path <- local_path("cut.tfrecord")
  write_tfrecord(data.frame(x = 1:3), path)
  writeBin(head(readBin(path, "raw", 1000), -1), path)
  expect_error(
    read_tfrecord(path),
    "cut.tfrecord, record 3",
    class = "sparktfrecord_error_record"
  )
  expect_warning(
    found <- read_tfrecord(path, on_error = "skip"),
    "Skipped 1 damaged record",
    class = "sparktfrecord_warning"
  )
  expect_equal(nrow(found), 2)
})

test_that("other tools' files read as TensorFlow parses them", {
  skip_without_python("tensorflow")
  tf <- reticulate::import("tensorflow", convert = FALSE)
  builtins <- reticulate::import_builtins()
  as_text <- function(tensor) {
    if (grepl("string", format(tensor$dtype))) {
      return(vapply(builtins$list(tensor$numpy()), \(x) x$decode(), ""))
    }
    text <- tf$strings$as_string(tensor)
    if (builtins$bool(tensor$dtype$is_floating)) {
      as.vector(reticulate::py_to_r(tensor$numpy()))
    } else {
      as_text(text)
    }
  }
  files <- c(
    "tfx_penguin_train.tfrecord.gz", "tfx_penguin_eval.tfrecord.gz",
    "tfx_sequence_eval.tfrecord.gz", "hadoop_int64.tfrecord",
    "ydf_toy_shard0_gzip_no_suffix.tfrecord", "gdmix_sparse.tfrecord"
  )
  for (file in vapply(files, interop_file, "")) {
    found <- read_tfrecord(file)
    records <- tfrecord_dataset(file)$batch(10000L)$get_single_element()
    kinds <- tfrecord_info(file)$features
    types <- list(int64 = tf$int64, float = tf$float32, bytes = tf$string)
    spec <- lapply(types[kinds$kind], tf$io$VarLenFeature)
    names(spec) <- kinds$name
    is_steps <- grepl(",", kinds$shape)
    parsed <- tf$io$parse_sequence_example(
      records,
      reticulate::dict(spec[!is_steps]),
      if (any(is_steps)) spec[is_steps]
    )
    for (i in seq_along(found)) {
      values <- found[[i]]
      while (is.list(values)) values <- vctrs::list_unchop(values)
      values <- values[!is.na(values)]
      expect_equal(
        if (kinds$kind[[i]] == "float") values else as.character(values),
        as_text(parsed[[is_steps[[i]] + 0L]][[kinds$name[[i]]]]$values)
      )
    }
  }

  other <- interop_file("nucleus_bed.tfrecord.gz")
  expect_error(read_tfrecord(other), "ByteArray")
  expect_length(read_tfrecord(other, record_type = "ByteArray")$byteArray, 2)
})

test_that("a lost shard is damage, and what is left can be read", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(iris, path, max_records_per_file = 50)
  shards <- list.files(path, full.names = TRUE)
  unlink(shards[[1]])
  expect_error(read_tfrecord(path), "is missing")
  file.create(shards[[1]])
  expect_error(tfrecord_info(path), class = "sparktfrecord_error_record")
  expect_warning(left <- read_tfrecord(path, on_error = "skip"), "Skipped 50")
  expect_equal(left$Species, iris$Species[51:150])
})

test_that("shards that were copied without their manifest say so", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(iris, path)
  copy <- withr::local_tempdir()
  file.copy(list.files(path, full.names = TRUE), copy)
  expect_error(read_tfrecord(copy), "is missing. Copy the whole folder")
})

test_that("a file that is replaced under a reader is an error", {
  skip_without_python()
  path <- local_path("one.tfrecord")
  write_tfrecord(data.frame(x = 1:3), path)
  next_batch <- read_tfrecord(path, batch_size = 1)
  write_tfrecord(data.frame(x = 4:6), path, mode = "overwrite")
  expect_error(next_batch(), "has changed since it was opened")
})

test_that("globs give each file once, and miss no name in silence", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(data.frame(day = 1:3, x = 1:3), path, partition_by = "day")
  overlapping <- file.path(path, c("day=[12]", "day={2,3}"))
  expect_equal(read_tfrecord(overlapping)$x, 1:3)
  expect_error(read_tfrecord(file.path(path, "day={1,9}")), "day=9 does not")
})
