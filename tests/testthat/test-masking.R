test_that("tfdatasets does not mask tfrecord_dataset() in either order", {
  skip_on_cran()
  skip_if_not_installed("tfdatasets")
  owners <- in_new_session(function() {
    owner <- function() {
      environmentName(environment(get("tfrecord_dataset", globalenv())))
    }
    library(sparktfrecord)
    library(tfdatasets)
    attached_first <- owner()
    detach("package:sparktfrecord")
    detach("package:tfdatasets")
    library(tfdatasets)
    detached <- owner()
    library(sparktfrecord)
    c(attached_first, detached, owner())
  })
  expect_equal(owners, c("sparktfrecord", "tfdatasets", "sparktfrecord"))
})

test_that("the user's own rules for tfdatasets stay", {
  skip_on_cran()
  rules <- in_new_session(function() {
    conflictRules("tfdatasets", mask.ok = "tfrecord_dataset")
    library(sparktfrecord)
    conflictRules("tfdatasets")
  })
  expect_equal(rules, list(mask.ok = "tfrecord_dataset", exclude = NULL))
})
