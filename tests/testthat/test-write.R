test_that("a data frame comes back with its types", {
  skip_without_python()
  x <- tibble::tibble(
    flag = c(TRUE, NA, FALSE),
    count = c(1L, NA, -.Machine$integer.max),
    id = bit64::as.integer64(c("9007199254740993", NA, "-1")),
    score = c(0.5, NA, NaN),
    text = c("NA", NA, "\u65e5\u672c"),
    size = ordered(c("low", NA, "high"), c("low", "unused", "high")),
    day = as.Date(c("2024-02-29", NA, "1900-01-01")),
    at = .POSIXct(c(1700000000.123457, NA, -0.5), "Asia/Tokyo"),
    tokens = list(1:3, NULL, integer()),
    one = list(7, 8, 9),
    grid = list(list(1:2, 3L), list(), NULL),
    point = tibble::tibble(x = c(1, NA, 3), name = c("a", NA, "c")),
    rows = list(tibble::tibble(a = 1:2), tibble::tibble(a = 3L), NULL)
  )
  expect_identical(round_trip(x), x)
  expect_identical(round_trip(x, record_type = "SequenceExample"), x)
  expect_identical(is.nan(round_trip(x)$score), c(FALSE, FALSE, TRUE))
  expect_identical(round_trip(x[0, 1:5]), x[0, 1:5])
})

test_that("columns of any kinds keep their places, through many small files", {
  skip_without_python()
  x <- tibble::tibble(
    kind = factor(rep(c("b", "a"), 15)),
    big = bit64::as.integer64(2^40) + 1:30,
    count = 1:30,
    tokens = as.list(1:30),
    small = bit64::as.integer64(30:1),
    text = as.character(1:30)
  )
  for (columns in list(1:6, 6:1, c(1, 4), 2, 3)) {
    found <- round_trip(x[columns], max_records_per_file = 2)
    expect_identical(found, x[columns])
  }
})

test_that("vectors that cross together keep their own values and names", {
  skip_without_python()
  columns <- function(step) {
    tibble::tibble(
      number = c(NA, NaN, step),
      id = bit64::as.integer64(c(-step, NA, 1)),
      text = c(strrep("\u00e9", step), NA, ""),
      level = factor(c(step, NA, 0)),
      day = as.Date("2024-01-01") + c(step, 0, NA),
      grid = matrix(step + 1:6, 3),
      items = list(seq_len(step^5), NULL, step),
      pair = tibble::tibble(a = step + 1:3, b = c("x", "y", step))
    )
  }
  x <- vctrs::vec_cbind(!!!lapply(1:12, columns), .name_repair = "unique_quiet")
  expect_identical(round_trip(x), x)

  invalid <- "\xff"
  Encoding(invalid) <- "UTF-8"
  x <- data.frame(a = "a", b = invalid, c = "c")
  expect_error(write_tfrecord(x, local_path()), 'Column "b" holds text')
})

test_that("bytes, matrices and other encodings keep their values", {
  skip_without_python()
  x <- data.frame(
    bytes = I(list(as.raw(c(255, 0, 254)), NULL)),
    latin = iconv(c("\u00e9", "a"), "UTF-8", "latin1"),
    local = as.POSIXlt(c("2024-01-01", NA), "UTC"),
    nothing = I(list(NULL, NULL))
  )
  x$matrix <- matrix(1:6, 2)
  x$cube <- array(1:8, c(2, 2, 2))
  found <- round_trip(x)
  expect_identical(found$bytes[[1]], as.raw(c(255, 0, 254)))
  expect_null(found$bytes[[2]])
  expect_identical(found$latin, c("\u00e9", "a"))
  expect_identical(found$local, x$local)
  expect_identical(found$nothing, list(NULL, NULL))
  expect_identical(found$matrix, x$matrix)
  expect_identical(found$cube, x$cube)
})

test_that("doubles round, and whole numbers never change in silence", {
  skip_without_python()
  x <- tibble::tibble(id = 123456789, measure = 0.1)
  expect_error(
    round_trip(x),
    "123456789 would become 123456792",
    class = "sparktfrecord_error_data_loss"
  )
  expect_identical(round_trip(x, doubles = "exact"), x)
  expect_equal(round_trip(x, doubles = "round")$id, 123456792)
  expect_equal(round_trip(x["measure"])$measure, 0.1, tolerance = 1e-7)
})

test_that("columns that records cannot hold are refused by name", {
  skip_without_python()
  write <- function(x) write_tfrecord(tibble::tibble(odd = x), local_path())
  expect_snapshot(error = TRUE, {
    write(as.difftime(1, units = "days"))
    write(1i)
    write(list(1, "a"))
    write(list(c(1L, NA)))
    write(as.Date(Inf))
  })
  expect_error(write("\xff"), "\"odd\"", class = "sparktfrecord_error_schema")
})

test_that("save modes and partitions work", {
  skip_without_python()
  path <- local_path()
  expect_invisible(write_tfrecord(iris, path, partition_by = "Species"))
  expect_equal(list.files(path), paste0("Species=", levels(iris$Species)))
  expect_equal(as.data.frame(read_tfrecord(path)), iris, tolerance = 1e-6)
  expect_error(
    write_tfrecord(iris, path),
    class = "sparktfrecord_error_path_exists"
  )
  write_tfrecord(iris, path, mode = "overwrite", max_records_per_file = 100)
  expect_length(list.files(path), 2)
})

test_that("an Arrow stream is written as it comes", {
  skip_without_python()
  parts <- list(data.frame(x = 1:2), data.frame(x = 3L))
  stream <- nanoarrow::basic_array_stream(parts)
  expect_identical(round_trip(stream)$x, 1:3)
})

test_that("lists of integer64 keep every bit, in data frames too", {
  skip_without_python()
  big <- bit64::as.integer64(c("9007199254740993", "-1", "-4503599627370497"))
  x <- tibble::tibble(
    flat = list(big, NULL, big[0], big[2]),
    frames = lapply(list(1:2, 3, 0, 1), \(i) tibble::tibble(a = big[i], b = 1L))
  )
  expect_identical(round_trip(x), x)
})

test_that("text and times do not depend on the locale or time zone", {
  skip_without_python()
  x <- tibble::tibble(
    text = c("\u00e9\u65e5", iconv("\u00e9", "UTF-8", "latin1")),
    at = as.POSIXct("2023-11-05 04:00:00", tz = "UTC"),
    day = as.Date("2023-11-05"),
    share = 0.5
  )
  names(x)[[1]] <- "\u65e5\u672c"
  elsewhere <- function(x, path) {
    options(OutDec = ",")
    sparktfrecord::write_tfrecord(x, path, partition_by = c("at", "share"))
    sparktfrecord::read_tfrecord(path)
  }
  path <- local_path()
  withr::with_envvar(c(TZ = "America/St_Johns", LC_ALL = "C"), {
    expect_equal(in_new_session(elsewhere, x, path), x)
  })
  expect_equal(read_tfrecord(path), x)
})

test_that("partitions are replaced by a mode, or through their folder", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(data.frame(day = 1:3, x = 1:3), path, partition_by = "day")
  write_tfrecord(
    data.frame(day = 3L, x = 30L), path,
    mode = "overwrite_partitions", partition_by = "day"
  )
  first <- file.path(path, "day=1")
  write_tfrecord(data.frame(x = 10L), first, mode = "overwrite")
  expect_equal(read_tfrecord(path), tibble::tibble(day = 1:3, x = c(10, 2, 30)))
})

test_that("a URI that cannot be followed never becomes a local folder", {
  skip_without_python()
  withr::local_dir(withr::local_tempdir())
  expect_error(write_tfrecord(iris, "oss://bucket/x"), "is not supported")
  expect_error(write_tfrecord(iris, "dbfs:/x"), "is not mounted")
  expect_error(write_tfrecord(iris, "s3:/bucket/x"), "names no bucket")
  expect_length(list.files(), 0)
})

test_that("an append must fit another tool's files", {
  skip_without_python()
  path <- local_path()
  write_tfrecord(data.frame(x = 1L), file.path(path, "theirs.tfrecord"))
  unlink(list.files(path, "json$", all.files = TRUE, full.names = TRUE))
  expect_error(
    write_tfrecord(data.frame(x = "a"), path, mode = "append"),
    "holds it as int64 values",
    class = "sparktfrecord_error_schema"
  )
})

test_that("seconds as doubles are refused, or kept by their column's name", {
  skip_without_python()
  x <- tibble::tibble(time = 1.7e9 + c(0:58, 59.5), share = 0.1)
  expect_error(round_trip(x), class = "sparktfrecord_error_data_loss")
  found <- round_trip(x, doubles = c(time = "exact"))
  expect_identical(found$time, x$time)
  expect_false(identical(found$share, x$share))
  expect_error(round_trip(x, doubles = c("round", time = "exact")), "named by")
})
