# tfdatasets has a tfrecord_dataset() that cannot open a folder. Ours takes all
# that it does, so library(tfdatasets) is asked to leave its own off the search
# path. Rules that the user has set for tfdatasets are left as they are.

masking_rule <- list(mask.ok = NULL, exclude = "tfrecord_dataset")

.onAttach <- function(libname, pkgname) {
  if (length(unlist(conflictRules("tfdatasets"))) == 0) {
    conflictRules("tfdatasets", exclude = masking_rule$exclude)
  }
}

.onDetach <- function(libpath) {
  if (identical(conflictRules("tfdatasets"), masking_rule)) {
    conflictRules("tfdatasets", exclude = NULL)
  }
}
