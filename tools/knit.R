# Runs one vignette's source and saves the result, so that building the package
# needs no Spark or TensorFlow. Needs keras3 and tfdatasets.
source <- normalizePath(commandArgs(trailingOnly = TRUE)[[1]])
name <- tools::file_path_sans_ext(basename(source))

env <- new.env(parent = globalenv())
setwd(dirname(dirname(source)))
knitr::opts_knit$set(root.dir = tempdir())
knitr::opts_chunk$set(
  collapse = TRUE, comment = "#>", error = FALSE, message = FALSE,
  fig.path = paste0("figures/", name, "-"), fig.width = 6, fig.height = 4,
  dpi = 96
)
knitr::render_markdown()
output <- knitr::knit(source, paste0(name, ".Rmd"), quiet = TRUE, envir = env)
