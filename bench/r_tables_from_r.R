# Data frames to files and back, against the R packages arrow and nanoparquet.
# Takes this folder, and any words that narrow the run.
library(sparktfrecord)

args <- commandArgs(trailingOnly = TRUE)
bench <- function(module) reticulate::import_from_path(module, args[[1]])
timing <- bench("timing")
shapes <- bench("shapes")$SHAPES
names(shapes) <- vapply(shapes, \(shape) shape$name, "")
shapes <- shapes[!grepl("small files|partitions|key order", names(shapes))]
words <- grep("[.]jar$", args[-1], value = TRUE, invert = TRUE)
shapes <- shapes[bench("shape_jobs")$chosen(names(shapes), as.list(words))]

# The peers have a process of their own, since arrow's library is not pyarrow's.
peer <- callr::r_session$new(callr::r_session_options(
  arch = as.character(bench("peers")$r_with_parquet()),
  libpath = character(),
  env = c(R_LIBS = "", R_HOME = "", LD_LIBRARY_PATH = "")
))
folder <- file.path(as.character(timing$CACHE), "out")
dir.create(folder, showWarnings = FALSE)

# Text is touched, since all three packages can put off making R's strings.
timed <- function(package, job, path) {
  jobs <- list(
    sparktfrecord = c(write = "write_tfrecord", read = "read_tfrecord"),
    arrow = c(write = "write_parquet", read = "read_parquet"),
    nanoparquet = c(write = "write_parquet", read = "read_parquet")
  )
  run <- getExportedValue(package, jobs[[package]][[job]])
  plain <- if (package != "sparktfrecord") list(compression = "uncompressed")
  options(arrow.use_altrep = FALSE, arrow.int64_downcast = FALSE)
  if (job == "write") unlink(path, recursive = TRUE)
  invisible(gc())
  start <- Sys.time()
  if (job == "write") {
    given <- if (is.null(plain)) get("writing", globalenv()) else plain
    do.call(run, c(list(as.name("held"), path), given), envir = globalenv())
  } else {
    lapply(Filter(is.character, run(path)), nchar, "bytes")
  }
  as.double(Sys.time() - start, units = "secs")
}

cell <- function(job, peers) {
  path <- function(package) file.path(folder, package)
  times <- replicate(1 + timing$WARM_RUNS, c(
    ours = timed("sparktfrecord", job, path("sparktfrecord")),
    vapply(peers, \(one) peer$run(timed, list(one, job, path(one))), 0)
  ))
  warm <- apply(times[, -1, drop = FALSE], 1, stats::median)
  best <- which.min(warm[-1]) + 1
  ratio <- warm[[best]] / warm[[1]]
  sprintf("%.2g s, %.1fx %s", warm[[1]], ratio, names(warm)[[best]])
}

timing$table_head("Shape", "`write_tfrecord`", "`read_tfrecord`")
for (shape in shapes) {
  held <- read_tfrecord(as.character(shape$folder / "records"))
  writing <- shape$writing
  saveRDS(held, copy <- file.path(folder, "table.rds"), compress = FALSE)
  held <- readRDS(copy)
  peer$run(function(file) {
    loadNamespace("bit64")
    assign("held", readRDS(file), globalenv())
    NULL
  }, list(copy))
  # nanoparquet holds no lists of numbers, and gives 64-bit integers as doubles.
  is_plain <- \(column) !is.list(column) && !bit64::is.integer64(column)
  peers <- c("arrow", if (all(vapply(held, is_plain, TRUE))) "nanoparquet")
  timing$row(shape$name, cell("write", peers), cell("read", peers))
}
peer$close()
unlink(folder, recursive = TRUE)
