# These check only R's types. The core checks the values.

check_that <- function(is_valid, x, what, arg, call) {
  if (!is_valid) {
    is_plain <- is_string(x) || (is_bare_numeric(x, 1) && !is.na(x))
    given <- if (is_plain) "{.val {x}}" else "{.obj_type_friendly {x}}"
    message <- cli::format_inline(
      "{.arg {arg}} must be {what}, not ", given, "."
    )
    abort_kind(message, "argument", call = call)
  }
  invisible(x)
}

# Returns a function that checks an argument of `frame` by its name.
checker <- function(frame) {
  function(arg, check, ...) {
    check(eval(sym(arg), frame), ..., arg = arg, call = frame)
  }
}

check_string <- function(x,
                         allow_null = FALSE,
                         arg = caller_arg(x),
                         call = caller_env()) {
  is_valid <- is_string(x) || (allow_null && is.null(x))
  check_that(is_valid, x, "a single string", arg, call)
}

check_character <- function(x,
                            allow_null = FALSE,
                            arg = caller_arg(x),
                            call = caller_env()) {
  is_valid <- (is.character(x) && !anyNA(x)) || (allow_null && is.null(x))
  check_that(is_valid, x, "a character vector with no NA", arg, call)
}

# Other arguments take bare names, so it is easy to give one here too.
check_column_names <- function(x, arg = caller_arg(x), call = caller_env()) {
  try_fetch(x, error = function(cnd) {
    message <- paste0("`", arg, "` must be the names of columns, in quotes.")
    abort_kind(message, "argument", parent = cnd, call = call)
  })
  check_character(x, allow_null = TRUE, arg = arg, call = call)
}

check_bool <- function(x, arg = caller_arg(x), call = caller_env()) {
  check_that(is_bool(x), x, "TRUE or FALSE", arg, call)
}

check_count <- function(x, arg = caller_arg(x), call = caller_env()) {
  is_valid <- is.null(x) || is_integerish(x, n = 1, finite = TRUE)
  check_that(is_valid, x, "a whole number or NULL", arg, call)
}

is_spark_table <- function(x) {
  inherits(x, c("tbl_spark", "tbl_pyspark", "spark_jobj"))
}

check_spark_table <- function(x, arg = caller_arg(x), call = caller_env()) {
  check_that(is_spark_table(x), x, "a Spark table", arg, call)
}

check_connection <- function(x, arg = caller_arg(x), call = caller_env()) {
  is_valid <- inherits(x, "spark_connection") && sparklyr::connection_is_open(x)
  check_that(is_valid, x, "an open Spark connection", arg, call)
}

# Takes the first of a default that lists all the choices.
check_choice <- function(x, arg = caller_arg(x), call = caller_env()) {
  choices <- eval(fn_fmls(frame_fn(call))[[arg]])
  if (identical(x, choices)) x[[1]] else check_string(x, arg = arg, call = call)
}
