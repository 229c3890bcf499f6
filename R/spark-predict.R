#' Score a Spark table with a TensorFlow model
#'
#' Adds a column for each output of the model, lazily. The model reaches the
#' executors with no shared disk and is loaded once in each worker. If the
#' columns do not fit the model, the error comes before any job starts.
#'
#' A row with a missing value where the model needs one gets missing
#' predictions. An output of shape `[batch, 1]` is a number, and a larger one is
#' an array. A Keras output is named after its layer, or `prediction` if you did
#' not name that layer. With a [plan][keras_inputs] whose label has levels, the
#' table also gains `predicted_label`, and a `probability_<level>` for each.
#'
#' @param x A Spark table.
#' @param model A SavedModel's folder, a folder of numbered versions (the
#'   highest is used), a `.keras` file, or a Keras model.
#' @param inputs <[`tidy-select`][tidyselect::language]> By default, the model's
#'   inputs take the columns of their names. For a model with one input, the
#'   columns that fill it, in order. Otherwise a list of selections, named by
#'   inputs. An input that takes serialized Examples gets them encoded from the
#'   columns. With a plan, these are the names of its tensors.
#' @inheritParams rlang::args_dots_empty
#' @param plan Prepare the rows as in training: the batches, their `$plan`, or
#'   its file. By default the plan that [export_model()] stored, if any. `FALSE`
#'   scores the columns as they are.
#' @param signature_name By default the model's only signature, or
#'   `"serving_default"`.
#' @param tags The tags of the SavedModel's graph.
#' @param batch_size The most rows in one call of the model. By default it suits
#'   their size and the model's width.
#' @param op_libraries The Python modules or shared libraries that the model's
#'   custom operations need, such as `"tensorflow_text"`. Executors must have
#'   them too.
#' @param prefix Put this before the names of the new columns.
#' @returns A Spark table.
#' @seealso [batch_predict()]
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' sc <- sparklyr::spark_connect("local")
#' keras <- reticulate::import("keras")
#' layers <- list(keras$Input(list(2L)), keras$layers$Dense(1L))
#' model <- keras$Sequential(layers)
#' sparklyr::sdf_copy_to(sc, mtcars) |> spark_tf_predict(model, c(hp, wt))
#' sparklyr::spark_disconnect(sc)
spark_tf_predict <- function(x,
                             model,
                             inputs = NULL,
                             ...,
                             plan = NULL,
                             signature_name = NULL,
                             tags = "serve",
                             batch_size = NULL,
                             op_libraries = NULL,
                             prefix = "") {
  check_dots_empty()
  check_spark_table(x)
  check_model(model)
  check_string(prefix)
  options <- model_options(current_env())

  table <- python_table(x)
  frame <- current_env()
  inputs <- select_inputs(
    enquo(inputs),
    column_types("scoring:table_prototype", table, call = frame),
    frame
  )
  scored <- core_with_tensorflow(
    "spark_tf_predict", table, model, inputs, !!!options,
    prefix = prefix
  )
  sparklyr_table(scored, sparklyr::spark_connection(x))
}

check_model <- function(x, arg = caller_arg(x), call = caller_env()) {
  is_valid <- is_string(x) || reticulate::is_py_object(x)
  check_that(is_valid, x, "a path or a Keras model", arg, call)
}

# Checks and gathers the arguments that both ways of scoring have.
model_options <- function(frame) {
  checked <- checker(frame)
  list(
    plan = frame$plan,
    op_libraries = checked("op_libraries", check_character, allow_null = TRUE),
    signature_name = checked("signature_name", check_string, allow_null = TRUE),
    tags = checked("tags", check_character),
    batch_size = checked("batch_size", check_count)
  )
}
