# Arguments that choose columns. `columns` is a data frame with no rows.

select_columns <- function(selection, columns, call) {
  if (!quo_is_null(selection)) {
    names(tidyselect::eval_select(
      selection, columns,
      allow_rename = FALSE, error_call = call
    ))
  }
}

# The value of an argument as ordinary R code, or NULL if it has none.
plain_value <- function(selection) {
  tryCatch(
    list(eval_tidy(selection)),
    error = function(cnd) NULL,
    warning = function(cnd) NULL
  )
}

quo_arguments <- function(quo) {
  lapply(call_args(quo), as_quosure, quo_get_env(quo))
}

# Takes TRUE, FALSE, or a selection.
select_or_switch <- function(selection, columns, call) {
  names_column <- any(all.vars(quo_squash(selection)) %in% names(columns))
  plain <- if (!names_column) plain_value(selection)
  value <- plain[[1]]
  if (is.logical(unlist(value)) && is_named(value)) {
    as.list(value)
  } else if (is_bool(value) || (!is.null(plain) && is.null(value))) {
    value
  } else if (is.character(value)) {
    as.list(unname(value))
  } else {
    as.list(select_columns(selection, columns, call))
  }
}

# Names in a variable come before columns, so that `columns` is seldom needed.
select_inputs <- function(selection, columns, call) {
  plain <- plain_value(selection)
  value <- plain[[1]]
  is_names <- is.character(value) ||
    (is_bare_list(value) && all(vapply(value, is.character, logical(1))))
  if (is.null(plain) || !(is.null(value) || is_names)) {
    value <- selected_inputs(selection, columns, call)
  }
  if (is.null(value) || !(is.list(value) || is_named(value))) {
    check_character(value, allow_null = TRUE, arg = "inputs", call = call)
    return(if (!is.null(value)) as.list(value))
  }
  what <- "named by distinct inputs"
  check_that(is_dictionaryish(value), value, what, "inputs", call)
  lapply(value, check_character, arg = "inputs", call = call)
}

selected_inputs <- function(selection, columns, call) {
  by_input <- quo_is_call(selection, "list") ||
    (quo_is_call(selection, "c") && is_named(call_args(selection)))
  if (by_input) {
    lapply(quo_arguments(selection), select_columns, columns, call)
  } else {
    select_columns(selection, columns, call)
  }
}

column_types <- function(target, ..., call) {
  from_arrow(core(target, ..., .call = call))
}
