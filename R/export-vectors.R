# Hands plain vectors to Python, in the parts that `from_r:table` takes. Short
# ones go end to end, since each crossing takes a while and leaves R finalizers
# to run. Long ones are not worth that copy.
export_vectors <- function(vectors, call) {
  sizes <- lengths(vectors)
  kinds <- vapply(vectors, \(x) class(x)[[1]], character(1))
  is_alone <- sizes > 2^16 | kinds == "list"
  run <- cumsum(as.double(sizes) * !is_alone) %/% 2^20
  run[is_alone] <- -which(is_alone)
  groups <- unname(split(seq_along(vectors), paste(kinds, run)))
  lapply(groups, function(members) {
    list(
      array = export_vector(joined(vectors[members]), call),
      places = as.list(members - 1L),
      sizes = as.list(sizes[members])
    )
  })
}

joined <- function(vectors) {
  if (length(vectors) == 1) {
    return(vectors[[1]])
  }
  structure(unlist(vectors, use.names = FALSE), class = oldClass(vectors[[1]]))
}

export_vector <- function(x, call) {
  schema <- if (is.list(x)) nanoarrow::na_binary()
  array <- nanoarrow::as_nanoarrow_array(x, schema = schema)
  array_out <- nanoarrow::nanoarrow_allocate_array()
  schema_out <- nanoarrow::nanoarrow_allocate_schema()
  nanoarrow::nanoarrow_pointer_export(
    nanoarrow::infer_nanoarrow_schema(array),
    schema_out
  )
  nanoarrow::nanoarrow_pointer_export(array, array_out)
  core(
    "from_r:imported",
    nanoarrow::nanoarrow_pointer_addr_chr(array_out),
    nanoarrow::nanoarrow_pointer_addr_chr(schema_out),
    .call = call
  )
}
