#' @section Conditions:
#' Every error has the class `sparktfrecord_error`, and one that gives its
#' kind: `sparktfrecord_error_argument`, `_schema`, `_data_loss`, `_limit`,
#' `_record`, `_path`, `_path_exists`, `_model`, `_setup`, `_spark_job` or
#' `_python`.
#' An error from a Spark job keeps Spark's full trace in `$spark_trace`.
#' Warnings have the class `sparktfrecord_warning`.
#'
#' @keywords internal
#' @import rlang
"_PACKAGE"

the <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  reticulate::py_require(c(
    "botocore", "isal", "numba", "pandas", "platformdirs", "pyarrow", "sqlglot",
    "tqdm", "tensorflow-metadata",
    # Later Pythons have no wheel of it, and its build needs a compiler.
    "datasketches; python_version < '3.14'"
  ))
  sparklyr::register_extension(pkgname)
  # pyarrow must load before TensorFlow, or some builds crash on zstd.
  setHook("reticulate.onPyInit", function() {
    reticulate::py_module_available("pyarrow")
  })
}

# sparklyr calls this on connecting. There is no JAR to add.
spark_dependencies <- function(spark_version, scala_version, ...) {
  wait_after_submit()
  sparklyr::spark_dependency(
    initializer = if (spark_version >= "4.0") register_on_connect
  )
}
