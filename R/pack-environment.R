#' Pack Python for the executors
#'
#' Packs the Python that R uses, with the libraries that executors need, for a
#' cluster whose hosts lack them. Nothing is downloaded, so executors get the
#' driver's own versions. They must have its kind of processor and its release
#' of Linux. An archive that is up to date is left as it is.
#'
#' @param path A local file whose name ends in `.tar.gz`.
#' @param master The Spark master that you will connect to.
#' @param ... These dots must be empty.
#' @param include More Python modules to pack, with what they require.
#' @param exclude Libraries to leave out, such as `"tensorflow"` if you will not
#'   score. By default the archive has every library that executors can use and
#'   that is installed here.
#' @param progress Show a bar.
#' @returns A named list of the Spark settings that send the archive to the
#'   executors and have them use it. Add it to [sparklyr::spark_config()].
#' @export
#' @examplesIf nzchar(Sys.getenv("HADOOP_CONF_DIR"))
#' settings <- pack_environment(tempfile(fileext = ".tar.gz"))
#' config <- modifyList(sparklyr::spark_config(), settings)
#' sc <- sparklyr::spark_connect("yarn", config = config)
#' tfrecord_sitrep(sc)
#' sparklyr::spark_disconnect(sc)
pack_environment <- function(path,
                             master = "yarn",
                             ...,
                             include = NULL,
                             exclude = NULL,
                             progress = is_interactive()) {
  check_dots_empty()
  check_string(path)
  check_string(master)
  check_character(include, allow_null = TRUE)
  check_character(exclude, allow_null = TRUE)
  check_bool(progress)

  core(
    "pack_environment", path.expand(path), master,
    include = include, exclude = exclude, progress = progress
  )
}
