#' Report on the set-up
#'
#' Checks Java, Spark, Python and its libraries, and the pairing of sparklyr and
#' dbplyr, and says how to mend each problem.
#'
#' @param sc A Spark connection, to report on its executors too.
#' @returns A tibble of class `tfrecord_sitrep`, with each check's `name`, what
#'   was `found`, and a `remedy` that is empty if all is well.
#' @export
#' @examplesIf identical(Sys.getenv("NOT_CRAN"), "true")
#' tfrecord_sitrep()
tfrecord_sitrep <- function(sc = NULL) {
  if (!is.null(sc)) {
    check_connection(sc)
  }

  python <- try_fetch(
    {
      session <- if (!is.null(sc)) python_session(sc)
      checks <- core("tfrecord_sitrep", session)$checks
      lapply(checks, \(x) sitrep_row(x$name, x$found, x$remedy))
    },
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

sitrep_row <- function(name, found, remedy) {
  tibble::tibble(name = name, found = found, remedy = remedy)
}

#' @export
print.tfrecord_sitrep <- function(x, ...) {
  for (i in seq_len(nrow(x))) {
    line <- "{x$name[[i]]}: {x$found[[i]]}"
    is_fine <- x$remedy[[i]] == ""
    bullets <- if (is_fine) c(v = line) else c(x = line, i = "{x$remedy[[i]]}")
    cli::cat_line(cli::format_bullets_raw(vapply(
      bullets, cli::format_inline, "",
      .envir = current_env()
    )))
  }
  invisible(x)
}
