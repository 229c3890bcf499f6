# sparklyr's JVM tries its port, closes it and opens it again. If R connects in
# between, spark_connect() fails with "ignoring SIGPIPE signal". So wait until
# the JVM's log says that it listens.
default:
  sparklyr.connect.aftersubmit: !expr |
    function() {
      listens <- function(log) {
        any(grepl("is waiting for sparklyr client", readLines(log, warn = FALSE)))
      }
      for (attempt in 1:300) {
        Sys.sleep(0.1)
        logs <- list.files(tempdir(), "_spark[.]log$", full.names = TRUE)
        if (all(vapply(logs, listens, logical(1)))) break
      }
    }
