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
  between = "(%1$s BETWEEN %2$s AND %3$s)"
)

# A string is SQL already.
as_sql <- function(condition, columns, arg, call) {
  uses_columns <- function(x) any(all.vars(x) %in% columns)
  value <- function(x) eval_tidy(x, list(), quo_get_env(condition))
  translate <- function(x) {
    if (is_call(x, "$") && identical(x[[2]], quote(.env)) || !uses_columns(x)) {
      return(sql_literals(value(x), TRUE, arg, call))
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
    check_string(eval_tidy(condition), allow_null = TRUE, arg, call)
  }
}

sql_call <- function(name, parts, x, arg, call) {
  if (length(parts) == 2 && name %in% names(sql_operators)) {
    return(sprintf("(%s %s %s)", parts[[1]], sql_operators[[name]], parts[[2]]))
  }
  if (!name %in% names(sql_templates)) {
    message <- cli::format_inline(
      "{.arg {arg}} cannot use {.code {as_label(x)}}. Make it a column first."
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
    sprintf("%.17g", x)
  } else {
    as.character(x)
  }
  replace(text, is.na(x), "NULL")
}
