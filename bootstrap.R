# Some installers, and Git on Windows, turn the link to the core into a text
# file. Put a copy of the core in its place.
link <- file.path("inst", "python", "sparktfrecord")
if (!dir.exists(link)) {
  unlink(link)
  copied <- file.copy("pysrc/sparktfrecord", dirname(link), recursive = TRUE)
  stopifnot(copied)
}
