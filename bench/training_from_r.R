# bench/training.py's jobs, with our datasets made by the R package.
library(sparktfrecord)

folder <- commandArgs(trailingOnly = TRUE)[[1]]
training <- reticulate::import_from_path("training", folder)
training$run(
  function(name, path, batch_size, options) {
    do.call(name, c(list(path, batch_size), options))
  },
  prefix = "R: ",
  only = Sys.getenv("BENCH_ONLY")
)
