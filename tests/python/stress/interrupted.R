# For each line "<mode> <path> <rows a file>", writes a slow table and says how
# that ended. Each write is followed by a pause that only an interrupt ends.
library(sparktfrecord)

config <- sparklyr::spark_config()
config$spark.executor.memory <- "512m"
sc <- sparklyr::spark_connect("local-cluster[2,1,512]", config = config)
table <- sparklyr::sdf_sql(sc, "
  SELECT id FROM range(0, 20000, 1, 4)
  WHERE id % 1000 > 0 OR reflect('java.lang.Thread', 'sleep', 100L) IS NOT NULL
")
spark_write_tfrecord(table, tempfile())

input <- file("stdin", "r")
cat("ready\n")
while (length(line <- readLines(input, 1)) > 0) {
  words <- strsplit(line, " ")[[1]]
  outcome <- "interrupted"
  tryCatch(
    {
      spark_write_tfrecord(
        table, words[[2]],
        mode = words[[1]], max_records_per_file = as.integer(words[[3]])
      )
      outcome <- "finished"
      Sys.sleep(120)
    },
    interrupt = function(cnd) NULL
  )
  cat(outcome, "\n", sep = "")
}
sparklyr::spark_disconnect(sc)
