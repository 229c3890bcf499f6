#' Score with a TensorFlow model inside a Spark ML pipeline
#'
#' A feature transformer that adds the columns that [spark_tf_predict()] does.
#' It needs Spark 4.1 or later.
#'
#' The model is a function of the Spark session, and [sparklyr::ml_save()] keeps
#' only that function's name. After [sparklyr::ml_load()] in a new session, call
#' `ft_tf_predict(sc, ...)` once with the same arguments; Spark's error says so
#' if you forget. For that, `model` must be a file or a folder, such as one from
#' [export_model()].
#'
#' @param x A Spark connection, a pipeline or a Spark table.
#' @param inputs By default, the model's inputs take the columns of their names.
#'   For a model with one input, the names of the columns that fill it.
#'   Otherwise a list of those, named by inputs.
#' @param uid The stage's ID.
#' @inheritParams spark_tf_predict
#' @returns For a connection, a transformer. For a pipeline, one with this stage
#'   added. For a table, the scored table.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' sc <- sparklyr::spark_connect("local")
#' keras <- reticulate::import("keras")
#' layers <- list(keras$Input(list(2L)), keras$layers$Dense(1L))
#' model <- keras$Sequential(layers)
#' pipeline <- sparklyr::ml_pipeline(sc) |>
#'   sparklyr::ft_vector_assembler(c("hp", "wt"), "features") |>
#'   ft_tf_predict(model, "features")
#' sparklyr::ml_fit_and_transform(pipeline, sparklyr::sdf_copy_to(sc, mtcars))
#' sparklyr::spark_disconnect(sc)
ft_tf_predict <- function(x,
                          model,
                          inputs = NULL,
                          ...,
                          plan = NULL,
                          signature_name = NULL,
                          tags = "serve",
                          batch_size = NULL,
                          op_libraries = NULL,
                          prefix = "",
                          uid = sparklyr::random_string("tf_predict_")) {
  check_dots_empty()
  frame <- current_env()
  is_valid <- inherits(x, c("spark_connection", "ml_pipeline", "tbl_spark"))
  check_that(is_valid, x, "a connection, pipeline or table", "x", frame)
  check_model(model)
  check_string(prefix)
  options <- model_options(frame)
  inputs <- select_inputs(quo(!!inputs), NULL, frame)

  session <- python_session(sparklyr::spark_connection(x))
  statement <- core_with_tensorflow(
    "scoring:statement", session, model, inputs, !!!options,
    prefix = prefix
  )
  sparklyr::ft_sql_transformer(x, statement, uid = uid)
}
