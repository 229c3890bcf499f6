#' Sum up each feature of a data set
#'
#' Reads the data once, in bounded memory, and for a Spark table on its
#' executors. The result prints as a report with small histograms, and `plot()`
#' draws them.
#'
#' For a feature with over 1,000 distinct values, the quantiles, the histogram
#' and the counts of values are approximate. Its other figures are not.
#'
#' @param x TFRecord, Parquet, CSV or JSON Lines files, as paths; a Spark table;
#'   or a data frame.
#' @param file Where to save the result too, as TensorFlow Metadata statistics:
#'   as text, or in binary if the name ends in `.pb`.
#' @param columns The columns to look at. By default, all.
#' @param compare_to An earlier result from this R session, or anything that `x`
#'   can be. The table then has each feature's `drift` from it, from 0 to 1.
#' @inheritParams read_tfrecord
#' @inheritParams write_tfrecord
#' @returns A list of class `tfrecord_stats`, with `rows` and the tibble
#'   `table`. That has a row for each feature, with the share `missing`, `mean`,
#'   `sd`, `min`, `median`, `max`, other quantiles, the counts `distinct`,
#'   `nans` and `infinities`, the lengths of arrays, the `commonest` values, a
#'   `histogram`, and whether all of that `is_exact`.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' stats <- tfrecord_stats(airquality)
#' stats
#' plot(stats)
#'
#' tfrecord_stats(airquality[airquality$Month == 8, ], compare_to = stats)
tfrecord_stats <- function(x,
                           file = NULL,
                           ...,
                           columns = NULL,
                           compare_to = NULL,
                           filter = NULL,
                           split = NULL,
                           schema = NULL,
                           on_error = c("stop", "skip"),
                           progress = is_interactive()) {
  check_dots_empty()
  check_string(file, allow_null = TRUE)
  check_column_names(columns)
  check_bool(progress)
  data <- as_stats_input(x)
  options <- file_options(current_env(), data)
  baseline <- if (!is.null(compare_to)) as_stats_input(compare_to)

  found <- core(
    "to_r:stats", data, file,
    columns = columns, compare_to = baseline, progress = progress, !!!options
  )
  structure(
    list(rows = found$rows, table = from_arrow(found$table)),
    text = found$text,
    python = found$python,
    class = "tfrecord_stats"
  )
}

as_stats_input <- function(x, arg = caller_arg(x), call = caller_env()) {
  if (inherits(x, "tfrecord_stats") && arg == "compare_to") {
    is_live <- !reticulate::py_is_null_xptr(attr(x, "python"))
    check_that(is_live, x, "a result from this R session", arg, call)
    attr(x, "python")
  } else if (is.character(x)) {
    as.list(unname(check_character(x, arg = arg, call = call)))
  } else if (is_spark_table(x)) {
    python_table(x, call)
  } else if (is.data.frame(x)) {
    as_arrow_table(x, call)
  } else {
    as_arrow_stream(x, arg, call)
  }
}

#' @export
print.tfrecord_stats <- function(x, ...) {
  writeLines(attr(x, "text"))
  invisible(x)
}

#' @rdname tfrecord_stats
#' @param features The features to draw. By default, the first 12 that have
#'   values to show.
#' @export
plot.tfrecord_stats <- function(x, features = NULL, ...) {
  table <- x$table
  has_values <- lengths(table$histogram) > 0 |
    vctrs::list_sizes(table$commonest) > 0
  drawable <- table$feature[has_values]
  features <- features %||% utils::head(drawable, 12)
  is_valid <- length(features) > 0 && all(features %in% drawable)
  what <- "the names of features that have values"
  check_that(is_valid, features, what, "features", current_env())

  before <- graphics::par(
    mfrow = grDevices::n2mfrow(length(features), asp = 1.5),
    mar = c(3, 4, 2, 1)
  )
  on.exit(graphics::par(before), add = TRUE)
  for (row in match(features, table$feature)) {
    plot_feature(table[row, ], ...)
  }
  invisible(x)
}

plot_feature <- function(figures, ...) {
  counts <- figures$histogram[[1]]
  common <- figures$commonest[[1]]
  is_few <- figures$is_exact && figures$distinct <= nrow(common)
  if (is.null(counts) || is_few) {
    graphics::barplot(
      common$count,
      names.arg = strtrim(common$value, 12), main = figures$feature, ...
    )
    return()
  }
  edges <- seq(figures$min, figures$max, length.out = length(counts) + 1)
  if (grepl("timestamp", figures$type)) {
    edges <- .POSIXct(edges / 1e6, tz = "UTC")
  } else if (grepl("date", figures$type)) {
    edges <- .Date(edges)
  }
  plot(
    range(edges), c(0, max(counts)),
    type = "n", xlab = "", ylab = "", bty = "n", main = figures$feature, ...
  )
  graphics::rect(edges[-length(edges)], 0, edges[-1], counts, col = "grey")
}
