# The options of the three batch functions, and how they reach the core.

batch_options <- alist(
  weight = NULL, plan = NULL, impute = NULL, fill = NULL, normalize = NULL,
  encode = NULL, max_vocabulary = NULL, min_count = NULL, hash_buckets = NULL,
  stack = FALSE, label_encoding = NULL, levels = NULL, decode = NULL,
  shapes = NULL, pad = "ragged", pad_value = NULL, truncate = "end",
  bucket_by = NULL, vectors = NULL, output = "tensorflow",
  validation_split = NULL, split_by = NULL, validation = NULL, balance = NULL,
  mix = NULL, num_shards = NULL, shard_index = 0, initial_epoch = 0,
  initial_step = 0, drop_remainder = FALSE, shuffle_bytes = 2^27
)

by_column_options <- c(
  "impute", "fill", "max_vocabulary", "min_count", "hash_buckets", "pad",
  "pad_value", "truncate"
)

with_batch_options <- function(fn) {
  own <- as.list(formals(fn))
  formals(fn) <- append(own, batch_options, match("...", names(own)))
  fn
}

# This looks only at names, since a value such as `Species` is no R object.
check_option_names <- function(given, call) {
  if (!all(nzchar(given))) {
    abort_kind("Options must be named.", "argument", call = call)
  }
  known <- setdiff(fn_fmls_names(frame_fn(call)), "...")
  unknown <- setdiff(given, known)
  if (length(unknown) == 0) {
    return(invisible())
  }
  distances <- utils::adist(unknown[[1]], known)
  remedy <- if (min(distances) <= 2) {
    paste0("Did you mean `", known[[which.min(distances)]], "`?")
  } else {
    "See ?tfrecord_batches for the options that each function has."
  }
  message <- paste0("`", unknown[[1]], "` is not an option. ", remedy)
  abort_kind(message, "argument", call = call)
}

# Evaluates the arguments of the batch function that runs in `frame`.
batch_arguments <- function(frame, columns) {
  argument <- function(name) eval(expr(enquo(!!sym(name))), frame)
  choose <- function(name) select_columns(argument(name), columns, frame)
  chosen <- sapply(
    c("features", "label", "weight", "bucket_by", "split_by"), choose,
    simplify = FALSE
  )
  # So that `everything()` and `where()` never feed the model its own answer.
  features <- setdiff(
    chosen$features %||% names(columns),
    c(chosen$label, chosen$weight)
  )
  if (!is.null(chosen$features)) {
    chosen$features <- as.list(features)
  }

  selecting <- c(names(chosen), "encode", "normalize", "stack", "validation")
  plain <- c("batch_size", "shuffle", "seed", names(batch_options))
  options <- env_get_list(frame, setdiff(plain, selecting))
  options[by_column_options] <- lapply(
    options[by_column_options], as_by_column, columns[features], frame
  )
  options["decode"] <- list(as_decode(options$decode, "decode", frame))
  options["shapes"] <- list(as_shapes(options$shapes))
  options["levels"] <- list(as_levels(options$levels))
  sampling <- c("balance", "mix")
  options[sampling] <- lapply(options[sampling], as_weights)
  options["validation"] <- list(
    as_sql(argument("validation"), names(columns), "validation", frame)
  )

  # Decoded columns hold arrays, which `where(is.character)` should pass over.
  columns[intersect(names(options$decode), features)] <- list(list())
  encode <- select_or_switch(argument("encode"), columns[features], frame)
  # Encoded numbers are categories, which `where(is.numeric)` should pass over.
  columns[intersect(unlist(encode), features)] <- list(factor())
  normalize <- select_or_switch(argument("normalize"), columns[features], frame)
  stack <- select_groups(argument("stack"), columns, features, chosen, frame)
  selected <- list(encode = encode, normalize = normalize, stack = stack)
  c(options, chosen, selected)
}

select_groups <- function(groups, columns, features, chosen, call) {
  if (!quo_is_call(groups, "list")) {
    value <- eval_tidy(groups)
    return(if (is.list(value)) lapply(value, as.list) else value)
  }
  lapply(quo_arguments(groups), function(group) {
    members <- select_columns(group, columns[c(features, chosen$label)], call)
    own <- intersect(members, features)
    as.list(if (length(own) > 0) own else members)
  })
}

# Respells what reticulate would pass badly: NA, named vectors and factors.
as_by_column <- function(x, columns, call) {
  if (is_formula(x)) {
    x <- list(x)
  }
  if (!is.list(x) && !is_named(x)) {
    return(as_scalar(x))
  }
  parts <- lapply(seq_along(x), function(at) {
    if (!is_formula(x[[at]], lhs = TRUE)) {
      return(set_names(list(as_scalar(x[[at]])), names2(x)[[at]]))
    }
    env <- f_env(x[[at]])
    chosen <- select_columns(new_quosure(f_lhs(x[[at]]), env), columns, call)
    rep_named(chosen, list(as_scalar(eval(f_rhs(x[[at]]), env))))
  })
  values <- do.call(c, c(list(named_list()), parts))
  values[!duplicated(names(values), fromLast = TRUE)]
}

named_list <- function() {
  set_names(list(), character())
}

as_scalar <- function(x) {
  if (is_na(x)) NaN else if (is.factor(x)) as.character(x) else x
}

as_weights <- function(x) {
  if (is.numeric(x)) as.list(x) else x
}

as_shapes <- function(x) {
  if (!is.null(x)) {
    lapply(x, lapply, function(size) if (!is.null(size) && !is.na(size)) size)
  }
}

as_levels <- function(x) {
  numbers <- unlist(x)
  if (is_named(x) && is.numeric(numbers)) {
    as.list(numbers)
  } else if (!is.null(x)) {
    as.list(unname(if (is.factor(x)) as.character(x) else x))
  }
}
