#' Report on the set-up
#'
#' Checks Java, Spark, Python and its libraries, and the pairing of sparklyr and
#' dbplyr, and says how to mend each problem. With no connection, it checks the
#' Spark that `sparklyr::spark_connect("local")` would start.
#'
#' @param sc A Spark connection, to report on its executors too.
#' @returns A tibble of class `tfrecord_sitrep`, with each check's `name`, what
#'   was `found`, a `remedy` that is empty if all is well, and whether it is
#'   `optional`, because only some uses need it.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' tfrecord_sitrep()
tfrecord_sitrep <- function(sc = NULL) {
  if (!is.null(sc)) {
    check_connection(sc)
  }

  python <- try_fetch(
    python_checks(sc),
    error = function(cnd) {
      list(sitrep_row("Python", "cannot run the core", cnd_message(cnd)))
    }
  )
  pairing <- sparklyr_pairing(
    utils::packageVersion("sparklyr"),
    utils::packageVersion("dbplyr")
  )
  rows <- vctrs::vec_rbind(pairing, !!!python)
  tibble::new_tibble(rows, class = "tfrecord_sitrep")
}

python_checks <- function(sc) {
  session <- if (!is.null(sc)) python_session(sc)
  home <- if (is.null(sc)) sparklyr_home()
  # Python copies the environment when it starts, and misses later changes.
  core("environment:update", "JAVA_HOME", Sys.getenv("JAVA_HOME"))
  report <- core("tfrecord_sitrep", session, spark_home = home, quiet = TRUE)
  lapply(report$checks, function(x) {
    if (x$name == "Spark" && is.null(sc) && is.null(home)) {
      no_spark_home()
    } else {
      sitrep_row(x$name, x$found, x$remedy, x$is_optional)
    }
  })
}

# The places where spark_connect() looks, in its order. pyspark is not one.
sparklyr_home <- function() {
  home <- Sys.getenv("SPARK_HOME")
  if (!nzchar(home)) {
    config <- sparklyr::spark_config()
    home <- sparklyr::spark_config_value(config, "spark.home", "")
  }
  if (nzchar(home)) {
    path.expand(home)
  } else if (nrow(sparklyr::spark_installed_versions()) > 0) {
    sparklyr::spark_home_dir()
  }
}

no_spark_home <- function() {
  pyspark <- core("environment:package_folder", "pyspark")
  command <- if (is.null(pyspark)) {
    "sparklyr::spark_install(\"4.0\")"
  } else {
    paste0("Sys.setenv(SPARK_HOME = ", encodeString(pyspark, quote = "\""), ")")
  }
  sitrep_row(
    "Spark",
    "SPARK_HOME is not set, and sparklyr has installed no Spark",
    paste("spark_connect() cannot start Spark. Run", command)
  )
}

sparklyr_pairing <- function(sparklyr, dbplyr) {
  remedy <- paste(
    "This sparklyr cannot read the SQL that this dbplyr writes.",
    "Upgrade sparklyr, or install dbplyr 2.5."
  )
  sitrep_row(
    "sparklyr and dbplyr",
    paste(sparklyr, "and", dbplyr),
    if (sparklyr <= "1.9.3" && dbplyr >= "2.6.0") remedy else ""
  )
}

sitrep_row <- function(name, found, remedy, optional = FALSE) {
  tibble::tibble(name, found, remedy, optional)
}

#' @export
print.tfrecord_sitrep <- function(x, ...) {
  for (i in seq_len(nrow(x))) {
    line <- "{x$name[[i]]}: {x$found[[i]]}"
    bullets <- if (x$remedy[[i]] == "") {
      c(v = line)
    } else {
      mark <- if (x$optional[[i]]) "!" else "x"
      set_names(c(line, "{x$remedy[[i]]}"), c(mark, "i"))
    }
    cli::cat_line(cli::format_bullets_raw(vapply(
      bullets, cli::format_inline, "",
      .envir = current_env()
    )))
  }
  invisible(x)
}
