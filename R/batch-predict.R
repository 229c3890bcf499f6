#' Score files with a TensorFlow model
#'
#' The file-to-file job of Kubeflow batch-predict, in this process or on Spark.
#' A bad record goes to the error files, with its source, position and reason,
#' and the rest of its batch is still scored. If every record fails, so does
#' the job. Results appear only when they are complete.
#'
#' @param input_file_patterns Files, folders or globs.
#' @param model_dir Any model that [spark_tf_predict()] takes.
#' @param output_result_prefix Results go to `<prefix>-00000-of-0000N`, in place
#'   of earlier ones.
#' @param output_error_prefix The same for errors. By default
#'   `<result prefix>_errors`, written only if there are any.
#' @param input_file_format `"json"`, `"csv"`, `"tfrecord"`, `"tfrecord_gzip"`
#'   or `"parquet"`. By default the first file's bytes tell, and for CSV its
#'   name.
#' @param output_file_format The format of the results.
#' @param escape_formulas In CSV, put `'` before text that a spreadsheet would
#'   run as a formula? Turn this off to join on keys such as `-abc`.
#' @param key_columns Input columns to carry through to the results.
#' @param num_gpus The GPUs to use; on Spark, that each task must have.
#' @param framework Only `"tensorflow"`.
#' @param master A Spark connection, or a master's URL, to run on. By default
#'   the job runs in this process.
#' @inheritParams spark_tf_predict
#' @inheritParams read_tfrecord
#' @inheritParams write_tfrecord
#' @returns A list of class `batch_predict_summary`, with the counts `inputs`,
#'   `results` and `errors`, and the names `result_files` and `error_files`.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' keras <- reticulate::import("keras")
#' layers <- list(keras$Input(list(2L)), keras$layers$Dense(1L))
#' model <- keras$Sequential(layers)
#' input <- tempfile()
#' writeLines(c("[1, 2]", "[3, 4]", "[5]"), input)
#' batch_predict(input, model, tempfile())
batch_predict <- function(input_file_patterns,
                          model_dir,
                          output_result_prefix,
                          output_error_prefix = NULL,
                          ...,
                          input_file_format = NULL,
                          output_file_format = c(
                            "json", "csv", "parquet", "tfrecord"
                          ),
                          escape_formulas = TRUE,
                          key_columns = NULL,
                          filter = NULL,
                          split = NULL,
                          schema = NULL,
                          inputs = NULL,
                          plan = NULL,
                          signature_name = NULL,
                          tags = "serve",
                          batch_size = NULL,
                          op_libraries = NULL,
                          num_gpus = 0,
                          framework = "tensorflow",
                          master = NULL,
                          progress = is_interactive()) {
  check_dots_empty()
  check_character(input_file_patterns)
  check_model(model_dir)
  check_string(output_result_prefix)
  check_string(output_error_prefix, allow_null = TRUE)
  check_string(input_file_format, allow_null = TRUE)
  output_file_format <- check_choice(output_file_format)
  check_bool(escape_formulas)
  check_column_names(key_columns)
  check_character(split, allow_null = TRUE)
  schema <- as_schema(schema)
  check_count(num_gpus)
  check_string(framework)
  check_bool(progress)
  options <- model_options(current_env())

  if (is_string(master)) {
    open_before <- sparklyr::spark_connection_find()
    master <- sc <- sparklyr::spark_connect(master)
    if (length(sparklyr::spark_connection_find()) > length(open_before)) {
      on.exit(sparklyr::spark_disconnect(sc), add = TRUE)
    }
  }
  if (!is.null(master)) {
    check_connection(master)
    master <- python_session(master)
  }
  patterns <- unname(input_file_patterns)
  frame <- current_env()
  inputs <- select_inputs(
    enquo(inputs),
    column_types(
      "scoring:file_prototype", patterns, input_file_format, master, schema,
      call = frame
    ),
    frame
  )
  summary <- core_with_tensorflow(
    "to_r:job_summary",
    patterns, model_dir, output_result_prefix, output_error_prefix,
    inputs = inputs,
    filter = file_filter(frame, patterns, master),
    split = unname(split), schema = schema,
    input_file_format = input_file_format,
    output_file_format = output_file_format,
    escape_formulas = escape_formulas,
    key_columns = key_columns, num_gpus = num_gpus, framework = framework,
    master = master, progress = progress, !!!options
  )
  summary$error_files <- as.character(summary$error_files)
  structure(summary, class = "batch_predict_summary")
}

#' @export
print.batch_predict_summary <- function(x, ...) {
  cli::cat_line(cli::pluralize(
    "{x$inputs} input{?s}: {x$results} result{?s}, {x$errors} error{?s}"
  ))
  invisible(x)
}
