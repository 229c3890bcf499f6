# Runs each script that standard input names, in one process so that Spark
# starts only once.
options(warn = 1)
input <- file("stdin", "r")
while (length(script <- readLines(input, 1))) {
  result <- try(source(script, local = new.env(), print.eval = TRUE))
  cat("\nPAGE", if (inherits(result, "try-error")) "FAILED\n" else "PASSED\n")
  flush(stdout())
}
sparklyr::spark_disconnect_all()
