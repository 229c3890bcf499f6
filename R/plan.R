#' The feature plan: a model's inputs, and saving it with the model
#'
#' @description
#' Batches have a `$plan`, which says how rows become tensors, with all that was
#' learned from the training rows. Scoring applies the same plan with the same
#' code.
#'
#' * `keras_inputs()` makes the Keras input for each feature tensor. A single
#'   value has the shape 1, so inputs can be concatenated as they are. A model
#'   may take only some of them.
#' * `export_model()` saves a model as a SavedModel that carries its plan, so
#'   that [spark_tf_predict()] and [batch_predict()] need no other argument.
#'
#' A plan prints as a table. It has the named lists `$vocabulary_sizes` (each is
#' the `input_dim` of an embedding), `$vocabularies`, `$means`, `$sds`, `$fills`
#' and `$stacked_columns`, and the label's `$levels`. `$save(path)` writes it as
#' JSON.
#'
#' @param plan Batches, their `$plan`, its file, or an exported model's folder.
#' @returns `keras_inputs()`: a list of inputs with the batches' own names, or
#'   one input if all features are stacked.
#'
#'   `export_model()`: `path`, invisibly.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' path <- tempfile()
#' write_tfrecord(airquality, path)
#' batches <- tfrecord_batches(
#'   path,
#'   label = Temp, impute = "median", normalize = TRUE, stack = TRUE
#' )
#' batches$plan
#'
#' keras <- reticulate::import("keras")
#' input <- keras_inputs(batches)
#' model <- keras$Model(input, keras$layers$Dense(1L)(input))
#' saved <- export_model(model, tempfile(), batches)
#' batch_predict(path, saved, tempfile())
keras_inputs <- function(plan) {
  core_with_tensorflow("keras_inputs", plan)
}

#' @rdname keras_inputs
#' @param model Any model that [spark_tf_predict()] takes.
#' @param path The folder to make.
#' @inheritParams rlang::args_dots_empty
#' @param inputs Which of the plan's tensors fill which of the model's inputs,
#'   if their names do not tell: a list of names, named by inputs.
#' @param overwrite Replace a SavedModel that is there?
#' @inheritParams spark_tf_predict
#' @export
export_model <- function(model,
                         path,
                         plan,
                         ...,
                         inputs = NULL,
                         overwrite = FALSE,
                         op_libraries = NULL) {
  check_dots_empty()
  check_model(model)
  check_string(path)
  check_bool(overwrite)
  check_character(op_libraries, allow_null = TRUE)
  frame <- current_env()
  inputs <- select_inputs(
    enquo(inputs),
    column_types("scoring:tensor_prototype", plan, call = frame),
    frame
  )

  core_with_tensorflow(
    "export_model", model, path, plan,
    inputs = inputs, overwrite = overwrite, op_libraries = op_libraries
  )
  invisible(path)
}
