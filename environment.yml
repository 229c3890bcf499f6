# The programs and the R packages. tools/run adds the Python of .python-version, with the libraries
# of tools/pypi/main.txt.
name: sparktfrecord
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk 25.*
  - r-base 4.4.* # the last for which conda-forge has nanoarrow
  - r-sparklyr 1.9.3
  - r-dbplyr <2.6 # sparklyr 1.9.3 cannot read the SQL that dbplyr 2.6 writes
  - r-reticulate
  - r-tensorflow
  - r-nanoarrow
  - r-bit64
  - r-cli
  - r-rlang
  - r-tidyselect
  - r-dplyr
  - r-tibble
  - r-vctrs
  # Tests and checks
  - pip
  - uv
  - qpdf
  - r-testthat
  - r-withr
  - r-nycflights13
  - r-callr
  - r-lintr
  - r-roxygen2
  - r-knitr
  - r-rmarkdown
  - r-pkgbuild
  - r-pkgdown
  - r-remotes
