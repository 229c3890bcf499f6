# A dplyr-style condition as Spark SQL, which the core or Spark works out.

sql_operators <- c(
  "==" = "=", "!=" = "!=", "<" = "<", "<=" = "<=", ">" = ">", ">=" = ">=",
  "&" = "AND", "|" = "OR", "&&" = "AND", "||" = "OR",
  "+" = "+", "-" = "-", "*" = "*", "/" = "/"
)

sql_templates <- c(
  "(" = "%1$s", "!" = "(NOT %1$s)", "-" = "(- %1$s)",
  is.na = "(%1$s IS NULL)", is.nan = "isnan(%1$s)", abs = "abs(%1$s)",
  tolower = "lower(%1$s)", toupper = "upper(%1$s)", nchar = "length(%1$s)",
  year = "year(%1$s)", month = "month(%1$s)", day = "day(%1$s)",
  "%%" = "((%1$s %% %2$s + %2$s) %% %2$s)",
  floor = "floor(%1$s)", ceiling = "ceil(%1$s)", lengths = "size(%1$s)",
  hour = "hour(%1$s)", as.Date = "CAST(%1$s AS DATE)",
  coalesce = "coalesce(%1$s, %2$s)", grepl = "(%2$s RLIKE %1$s)",
  startsWith = "startswith(%1$s, %2$s)", endsWith = "endswith(%1$s, %2$s)",
  between = "(%1$s BETWEEN %2$s AND %3$s)"
)

# A string is SQL already. `columns` is looked at only for a name that is also a
# variable's, since finding the columns can mean opening files.
as_sql <- function(condition, columns, arg, call) {
  env <- quo_get_env(condition)
  is_column <- function(name) {
    is_variable <- exists(name, env) && !is.function(get(name, env))
    !is_variable || name %in% columns
  }
  uses_columns <- function(x) {
    if (is_call(x, c("$", "[["))) {
      is_symbol(x[[2]], ".data") ||
        (!is_symbol(x[[2]], ".env") && uses_columns(x[[2]]))
    } else if (is_call(x) && !is_call(x, c("::", "function"))) {
      any(vapply(as.list(x)[-1], uses_columns, logical(1)))
    } else {
      is_symbol(x) && nzchar(as_string(x)) && is_column(as_string(x))
    }
  }
  value <- function(x) eval_tidy(x, list(), env)
  translate <- function(x) {
    if (!uses_columns(x)) {
      return(sql_literals(value(x), TRUE, arg, call))
    }
    if (is_call(x, c("$", "[[")) && is_symbol(x[[2]], ".data")) {
      x <- sym(if (is_call(x, "$")) x[[3]] else value(x[[3]]))
    }
    if (is_symbol(x)) {
      return(paste0("`", gsub("`", "``", as_string(x), fixed = TRUE), "`"))
    }
    name <- call_name(x) %||% ""
    if (name == "%in%" && !uses_columns(x[[3]])) {
      return(sql_in(translate(x[[2]]), value(x[[3]]), arg, call))
    }
    sql_call(name, lapply(call_args(x), translate), x, arg, call)
  }

  expression <- quo_squash(condition)
  if (uses_columns(expression)) {
    translate(expression)
  } else {
    text <- eval_tidy(condition)
    if (reticulate::is_py_object(text)) {
      return(text)
    }
    check_string(text, allow_null = TRUE, arg, call)
  }
}

# The `filter` of the reader that runs in `frame`.
file_filter <- function(frame, path, session = NULL) {
  as_sql(
    eval(quote(enquo(filter)), frame),
    core("scoring:column_names", path, session, .call = frame),
    "filter", frame
  )
}

sql_call <- function(name, parts, x, arg, call) {
  if (length(parts) == 2 && name %in% names(sql_operators)) {
    return(sprintf("(%s %s %s)", parts[[1]], sql_operators[[name]], parts[[2]]))
  }
  is_known <- name %in% names(sql_templates) && !any(have_name(parts)) &&
    grepl(paste0("%", length(parts), "$"), sql_templates[[name]], fixed = TRUE)
  if (!is_known) {
    message <- cli::format_inline(
      "{.arg {arg}} cannot use {.code {as_label(x)}}. ",
      "Store its result as a column."
    )
    abort_kind(message, "argument", call = call)
  }
  do.call(sprintf, c(sql_templates[[name]], unname(parts)))
}

# As in R, this is never NA.
sql_in <- function(left, values, arg, call) {
  known <- sql_literals(values[!is.na(values)], FALSE, arg, call)
  tests <- c(
    if (length(known) > 0) {
      paste0("((", left, " IN (", paste(known, collapse = ", "), ")) <=> TRUE)")
    },
    if (anyNA(values)) paste(left, "IS NULL")
  )
  paste0("(", paste(c(tests, "FALSE"), collapse = " OR "), ")")
}

sql_literals <- function(x, is_single, arg, call) {
  is_valid <- is.atomic(x) && (!is_single || length(x) == 1)
  check_that(is_valid, x, "a condition with single values", arg, call)
  text <- if (inherits(x, "Date")) {
    sprintf("DATE '%s'", format(x))
  } else if (inherits(x, "POSIXct")) {
    sprintf("TIMESTAMP '%sZ'", format(x, "%Y-%m-%d %H:%M:%OS6", tz = "UTC"))
  } else if (is.character(x) || is.factor(x)) {
    sprintf("'%s'", gsub("(['\\\\])", "\\\\\\1", as.character(x)))
  } else if (is.double(x) && !bit64::is.integer64(x)) {
    sql_numbers(x)
  } else {
    as.character(x)
  }
  replace(text, is.na(x), "NULL")
}

# With no more digits than it needs, 0.1 is equal to a decimal column's 0.10.
sql_numbers <- function(x) {
  short <- sprintf("%.15g", x)
  is_exact <- !is.finite(x) | suppressWarnings(as.double(short)) == x
  text <- ifelse(is_exact, short, sprintf("%.17g", x))
  ifelse(is.finite(x), text, sprintf("CAST('%s' AS DOUBLE)", text))
}
