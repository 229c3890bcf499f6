#' The rows behind batches, and predictions beside them
#'
#' A model's own `predict()` gives shuffled batches' rows in an order that
#' nothing else knows. These give each row of the batches' side of a split once,
#' in the data's own order, whatever the shuffle, shard or sampling.
#'
#' @param batches Training, validation or test batches.
#' @param model Any model that [spark_tf_predict()] takes. It is scored with the
#'   batches' plan.
#' @inheritParams rlang::args_dots_empty
#' @param columns The names of the columns to give. By default, all that the
#'   batches' files have.
#' @param inputs Which of the plan's tensors fill which of the model's inputs,
#'   if their names do not tell: a list of names, named by inputs.
#' @inheritParams spark_tf_predict
#' @returns A tibble. With `x`, a Spark table.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(iris, path)
#' batches <- tfrecord_batches(
#'   path,
#'   label = Species, stack = TRUE, validation_split = 0.2
#' )
#' batches_rows(batches$validation)
#'
#' keras <- reticulate::import("keras")
#' input <- keras_inputs(batches)
#' model <- keras$Model(input, keras$layers$Dense(3L)(input))
#' batches_predict(batches$validation, model, columns = "Species")
batches_predict <- function(batches,
                            model,
                            ...,
                            columns = NULL,
                            inputs = NULL,
                            op_libraries = NULL,
                            prefix = "") {
  check_dots_empty()
  check_model(model)
  check_column_names(columns)
  check_character(op_libraries, allow_null = TRUE)
  check_string(prefix)
  frame <- current_env()
  inputs <- select_inputs(
    enquo(inputs),
    column_types("scoring:tensor_prototype", batches, call = frame),
    frame
  )

  scored <- core_with_tensorflow(
    "batches:predictions", batches, model,
    columns = columns, inputs = inputs, op_libraries = op_libraries,
    prefix = prefix
  )
  from_arrow(scored)
}

#' @rdname batches_predict
#' @param x A Spark table with the columns that the split went by. Its rows on
#'   the batches' side are then returned, lazily, to evaluate on Spark.
#' @export
batches_rows <- function(batches, x = NULL, ..., columns = NULL) {
  check_dots_empty()
  check_column_names(columns)
  if (is.null(x)) {
    rows <- core("batches:rows", batches, columns = columns)
    return(from_arrow(rows))
  }
  check_spark_table(x)

  table <- python_table(x)
  rows <- core("batches_rows", batches, table, columns = columns)
  sparklyr_table(rows, sparklyr::spark_connection(x))
}
