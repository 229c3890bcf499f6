# bench/loaders.py's jobs, with our batches made by the R package.
library(sparktfrecord)

folder <- commandArgs(trailingOnly = TRUE)[[1]]
loaders <- reticulate::import_from_path("loaders", folder)
invisible(loaders$main(tfrecord_batches, prefix = "R: "))
