as_arrow_table <- function(x, call = caller_env()) {
  columns <- unname(as.list(x))
  # These cross together, since each call to Python takes a while.
  is_bare <- vapply(columns, is_bare_column, logical(1))
  bare <- vctrs::new_data_frame(
    set_names(columns[is_bare], seq_len(sum(is_bare))),
    n = nrow(x)
  )
  export(
    nanoarrow::as_nanoarrow_array(bare),
    "from_r:table",
    as.list(names(x)),
    as.list(is_bare),
    Map(as_arrow, columns[!is_bare], names(x)[!is_bare], list(call)),
    call = call
  )
}

is_bare_column <- function(x) {
  identical(attributes(x), list(class = "integer64")) ||
    (is.null(attributes(x)) && is_plain_vector(x))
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

as_arrow <- function(x, column, call) {
  build <- function(name, ...) {
    core(paste0("from_r:", name), ..., .call = call)
  }
  inner <- function(x) as_arrow(x, column, call)
  if (inherits(x, "AsIs")) {
    class(x) <- setdiff(oldClass(x), "AsIs")
  }

  if (is.data.frame(x)) {
    build("struct", as.list(names(x)), unname(lapply(x, inner)))
  } else if (is_tensor(x)) {
    items <- aperm(x)
    dim(items) <- NULL
    oldClass(items) <- oldClass(x)
    build("tensors", inner(items), as.list(dim(x)))
  } else if (length(dim(x)) > 1) {
    build("lists", inner(rep(ncol(x), nrow(x))), inner(merge_first_dims(x)))
  } else if (is.factor(x)) {
    build("factor", inner(as.integer(x)), inner(levels(x)), is.ordered(x))
  } else if (inherits(x, "Date")) {
    build("dates", inner(as.double(x)), column)
  } else if (inherits(x, "POSIXt")) {
    zone <- attr(x, "tzone")[1] %||% ""
    build("timestamps", inner(as.double(x)), zone, column)
  } else if (is_raw_list(x)) {
    export_vector(vctrs::vec_data(x), column, call, nanoarrow::na_binary())
  } else if (vctrs::obj_is_list(x)) {
    lengths <- vctrs::list_sizes(x)
    lengths[vctrs::vec_detect_missing(x)] <- NA
    items <- list_items(x, column, call)
    build(
      "lists",
      inner(unname(lengths)),
      if (is.null(items)) build("nulls", 0L) else inner(items)
    )
  } else if (bit64::is.integer64(x)) {
    export_vector(x, column, call)
  } else if (is_plain_vector(x)) {
    export_vector(as.vector(unclass(x)), column, call)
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

export_vector <- function(x, column, call, schema = NULL) {
  array <- nanoarrow::as_nanoarrow_array(x, schema = schema)
  export(array, "from_r:imported", column, call = call)
}

# Calls a function of the core with the array's addresses, and then the dots.
export <- function(array, target, ..., call) {
  array_out <- nanoarrow::nanoarrow_allocate_array()
  schema_out <- nanoarrow::nanoarrow_allocate_schema()
  nanoarrow::nanoarrow_pointer_export(
    nanoarrow::infer_nanoarrow_schema(array),
    schema_out
  )
  nanoarrow::nanoarrow_pointer_export(array, array_out)
  core(
    target,
    nanoarrow::nanoarrow_pointer_addr_chr(array_out),
    nanoarrow::nanoarrow_pointer_addr_chr(schema_out),
    ...,
    .call = call
  )
}

abort_column <- function(column, problem, remedy, call) {
  message <- paste0("Column \"", column, "\" ", problem, " ", remedy)
  abort_kind(message, "schema", parent = NA, call = call)
}
