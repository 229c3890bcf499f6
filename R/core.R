core_calls <- function() {
  if (is.null(the$calls)) {
    the$calls <- reticulate::import_from_path(
      "sparktfrecord.r.calls",
      system.file("python", package = "sparktfrecord")
    )
    reg.finalizer(the, function(env) env$calls$at_exit(), onexit = TRUE)
  }
  the$calls
}

# Calls Python, and signals what it reports as conditions of the user's call.
core <- function(.target, ..., .call = caller_env()) {
  args <- list2(...)
  is_named <- have_name(args)
  outcome <- try_fetch(
    core_calls()$call(
      .target,
      unname(args[!is_named]),
      set_names(args[is_named], names2(args)[is_named])
    ),
    python.builtin.ImportError = function(cnd) {
      abort_python(cnd, "setup", .call, c(
        i = "Python needs numba, pyarrow, isal, platformdirs and tqdm."
      ))
    },
    python.builtin.Exception = function(cnd) abort_python(cnd, "python", .call)
  )

  for (message in outcome$warnings) {
    warn(message, class = "sparktfrecord_warning")
  }
  if (!is.null(outcome$error)) {
    abort_kind(
      outcome$error$message,
      outcome$error$kinds,
      spark_trace = outcome$error$spark_trace,
      call = .call
    )
  }
  outcome$value
}

abort_python <- function(cnd, kind, call, hint = NULL) {
  first_line <- sub("\n.*", "", conditionMessage(cnd))
  abort_kind(
    c(paste("Python failed:", first_line), hint),
    kind,
    python_error = cnd,
    parent = NA,
    call = call
  )
}

abort_kind <- function(message, kind, ..., call) {
  abort(
    message,
    class = c(paste0("sparktfrecord_error_", kind), "sparktfrecord_error"),
    ...,
    call = call
  )
}
