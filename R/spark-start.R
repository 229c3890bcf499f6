# sparklyr's JVM tries its port, closes it and opens it again. If R connects in
# between, spark_connect() fails with "ignoring SIGPIPE signal". So we wait
# until the JVM's log says that it listens.

# Call this while sparklyr asks for dependencies, just before it starts the JVM.
# The option has two names, and the other one comes first, so a user's hook
# under either is the one that runs.
wait_after_submit <- function() {
  starting <- starting_frame()
  if (is.null(starting) || !is.null(getOption("sparklyr.events.aftersubmit"))) {
    return(invisible())
  }
  local_options(
    sparklyr.events.aftersubmit = function() {
      if (logs_its_gateway(starting)) wait_for_gateway(starting$output_file)
    },
    .frame = starting
  )
}

# sparklyr passes its hooks nothing, so we look at the call that runs them.
starting_frame <- function() {
  start_shell <- ns_env("sparklyr")$start_shell
  is_starting <- function(number) identical(sys.function(number), start_shell)
  number <- Find(is_starting, seq_len(sys.nframe()), right = TRUE)
  if (!is.null(number)) sys.frame(number)
}

# In cluster deploy mode the gateway is on another machine, and so is its log.
logs_its_gateway <- function(starting) {
  is_string(starting$output_file) &&
    !isTRUE(starting$console_log) &&
    is.null(starting$batch) &&
    !"cluster" %in% unlist(starting$shell_args)
}

# If the JVM has failed or is very slow, sparklyr's own wait takes over.
wait_for_gateway <- function(log, seconds = 30) {
  is_over <- "is waiting for sparklyr client|^Exception in thread|^Error"
  deadline <- Sys.time() + seconds
  while (Sys.time() < deadline) {
    lines <- if (file.exists(log)) readLines(log, warn = FALSE)
    if (any(grepl(is_over, lines, useBytes = TRUE))) break
    Sys.sleep(0.05)
  }
}
