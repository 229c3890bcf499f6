as_arrow_table <- function(x, call = caller_env()) {
  vectors <- list()
  send <- function(vector) {
    vectors[[length(vectors) + 1]] <<- vector
    length(vectors) - 1L
  }
  recipes <- lapply(seq_along(x), function(place) {
    recipe_for(.subset2(x, place), names(x)[[place]], send, call)
  })
  parts <- export_vectors(vectors, call)
  core("from_r:table", as.list(names(x)), recipes, parts, .call = call)
}

as_arrow_stream <- function(x, arg = caller_arg(x), call = caller_env()) {
  if (reticulate::is_py_object(x)) {
    return(x)
  }
  is_arrow <- inherits(x, c("ArrowObject", "nanoarrow_array_stream")) ||
    inherits(x, "arrow_dplyr_query")
  what <- "a data frame or an Arrow table"
  if (inherits(x, "tbl_spark")) {
    what <- paste(what, "(for Spark, use spark_write_tfrecord())")
  }
  check_that(is_arrow, x, what, arg, call)

  stream <- nanoarrow::nanoarrow_allocate_array_stream()
  nanoarrow::nanoarrow_pointer_export(
    nanoarrow::as_nanoarrow_array_stream(x),
    stream
  )
  address <- nanoarrow::nanoarrow_pointer_addr_chr(stream)
  core("from_r:imported_stream", address, .call = call)
}

# Says how `sparktfrecord.r.from_r` builds a column from the vectors it is sent.
recipe_for <- function(x, column, send, call) {
  build <- function(name, parts, ...) {
    parts <- lapply(unname(parts), recipe_for, column, send, call)
    list(build = name, parts = parts, settings = list(...))
  }
  if (inherits(x, "AsIs")) {
    class(x) <- setdiff(oldClass(x), "AsIs")
  }

  if (is.null(attributes(x)) && is_plain_vector(x)) {
    send(x)
  } else if (is.data.frame(x)) {
    build("struct", as.list(x), names = as.list(names(x)))
  } else if (is_tensor(x)) {
    items <- aperm(x)
    dim(items) <- NULL
    oldClass(items) <- oldClass(x)
    build("tensors", list(items), sizes = as.list(dim(x)))
  } else if (length(dim(x)) > 1) {
    build("lists", list(rep(ncol(x), nrow(x)), merge_first_dims(x)))
  } else if (is.factor(x)) {
    build("factor", list(as.integer(x), levels(x)), ordered = is.ordered(x))
  } else if (inherits(x, "Date")) {
    build("dates", list(as.double(x)), column = column)
  } else if (inherits(x, "POSIXt")) {
    zone <- attr(x, "tzone")[1] %||% ""
    build("timestamps", list(as.double(x)), zone = zone, column = column)
  } else if (is_raw_list(x)) {
    send(vctrs::vec_data(x))
  } else if (vctrs::obj_is_list(x)) {
    lengths <- vctrs::list_sizes(x)
    lengths[vctrs::vec_detect_missing(x)] <- NA
    items <- list_items(x, column, call)
    build("lists", c(list(unname(lengths)), if (!is.null(items)) list(items)))
  } else if (bit64::is.integer64(x)) {
    send(x)
  } else if (is_plain_vector(x)) {
    send(as.vector(unclass(x)))
  } else {
    abort_column(
      column,
      paste0("has the class ", class(x)[[1]], ", which TFRecord cannot hold."),
      "Drop the column, or convert it to a number or a string.",
      call
    )
  }
}

is_tensor <- function(x) {
  length(dim(x)) > 1 && all(dim(x)[-1] > 0) &&
    (is_plain_vector(x) || bit64::is.integer64(x))
}

# Other classes give numbers a meaning, such as a unit, that would be lost.
is_plain_vector <- function(x) {
  is_number <- typeof(x) %in% c("logical", "integer", "double")
  is_labelled <- inherits(x, c("haven_labelled", "labelled", "ts", "table"))
  is.character(x) || (is_number && (!is.object(x) || is_labelled))
}

is_raw_list <- function(x) {
  if (!vctrs::obj_is_list(x) || inherits(x, "blob")) {
    return(inherits(x, "blob"))
  }
  present <- !vctrs::vec_detect_missing(x)
  any(present) &&
    is.raw(x[[which.max(present)]]) &&
    all(vapply(x, is.raw, logical(1)) == present)
}

list_items <- function(x, column, call) {
  try_fetch(
    unchop(unname(x), attr(x, "ptype")),
    vctrs_error = function(cnd) {
      abort_column(
        column,
        "is a list whose elements have no common type.",
        "Convert them to one type.",
        call
      )
    }
  )
}

# vctrs takes milliseconds for each integer64 vector, even inside a data frame.
unchop <- function(x, ptype = NULL) {
  rows <- vctrs::list_drop_empty(vctrs::vec_data(x))
  classes <- unique(lapply(rows, oldClass))
  if (identical(classes, list("integer64")) && has_one(rows, dim, NULL)) {
    structure(unlist(rows, use.names = FALSE), class = "integer64")
  } else if (
    length(classes) == 1 && is.data.frame(rows[[1]]) &&
      has_one(rows, names, unique(names(rows[[1]])))
  ) {
    vctrs::new_data_frame(lapply(set_names(names(rows[[1]])), function(name) {
      unchop(lapply(rows, .subset2, name))
    }))
  } else {
    vctrs::list_unchop(x, ptype = ptype, name_spec = zap())
  }
}

has_one <- function(x, property, value) {
  identical(unique(lapply(x, property)), list(value))
}

# Puts the rows of an array end to end.
merge_first_dims <- function(x) {
  rest <- seq_along(dim(x))[-(1:2)]
  merged <- aperm(x, c(2, 1, rest))
  dim(merged) <- if (length(rest) > 0) c(nrow(x) * ncol(x), dim(x)[rest])
  oldClass(merged) <- oldClass(x)
  merged
}

abort_column <- function(column, problem, remedy, call) {
  message <- paste0("Column \"", column, "\" ", problem, " ", remedy)
  abort_kind(message, "schema", parent = NA, call = call)
}
