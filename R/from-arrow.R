# Builds an R vector from a node of `sparktfrecord.r.to_r`.
from_arrow <- function(node) {
  switch(node$kind,
    plain = ,
    integer64 = import_vectors(node)[[1]],
    timestamp = .POSIXct(import_vectors(node)[[1]], tz = node$zone),
    factor = structure(
      from_arrow(node$codes) + 1L,
      levels = from_arrow(node$levels),
      class = c(if (node$ordered) "ordered", "factor")
    ),
    list = chop(from_arrow(node$items), from_arrow(node$lengths)),
    array = as_rows(from_arrow(node$items), as.integer(node$sizes)),
    frame = import_frame(node)
  )
}

import_frame <- function(node) {
  columns <- rep_named(as.character(node$names), list(NULL))
  for (part in node$parts) {
    columns[part$places + 1] <- import_vectors(part, length(part$places))
  }
  for (other in node$others) {
    columns[[other$places + 1]] <- from_arrow(other)
  }
  tibble::new_tibble(columns, nrow = node$rows)
}

import_vectors <- function(node, count = 1) {
  stream <- nanoarrow::nanoarrow_allocate_array_stream()
  node$vectors$export(nanoarrow::nanoarrow_pointer_addr_chr(stream))
  to <- if (node$kind == "integer64") {
    names <- as.character(seq_len(count) - 1L)
    vctrs::new_data_frame(rep_named(names, list(bit64::integer64())))
  }
  as.list(nanoarrow::convert_array_stream(stream, to))
}

# Arrow's last index runs fastest, and R's first.
as_rows <- function(items, sizes) {
  if (is.list(items)) {
    return(chop(items, rep(prod(sizes[-1]), sizes[[1]])))
  }
  rows <- aperm(array(unclass(items), rev(sizes)))
  oldClass(rows) <- oldClass(items)
  rows
}

chop <- function(items, lengths) {
  is_null <- is.na(lengths)
  sizes <- replace(lengths, is_null, 0L)
  rows <- if (bit64::is.integer64(items)) {
    # vctrs would call bit64's slow method for each row.
    plain <- vctrs::vec_chop(unclass(items), sizes = sizes)
    lapply(plain, `oldClass<-`, "integer64")
  } else {
    vctrs::vec_chop(items, sizes = sizes)
  }
  rows[is_null] <- list(NULL)
  rows
}

# R grows its heap a little after each full collection, so column after column
# would bring on one each. This asks for all the room at once and touches none.
grow_heap <- function(bytes) {
  if (bytes > 2^26) {
    readBin(raw(), "raw", bytes)
  }
}
