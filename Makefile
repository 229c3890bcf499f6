RUN := tools/run

.PHONY: demo test test-python test-r lint docs vignettes bench

demo:
	@$(RUN) Rscript demo/iris.R

test: test-python test-r

test-python:
	$(RUN) pytest

test-r:
	NOT_CRAN=true $(RUN) Rscript -e 'testthat::test_local(load_package = "installed", reporter = "check")'

lint:
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) Rscript -e 'lints <- lintr::lint_dir(); print(lints); quit(status = length(lints) > 0)'

docs:
	$(RUN) Rscript -e 'roxygen2::roxygenise()'

vignettes:
	for source in vignettes/src/*.Rmd; do $(RUN) Rscript tools/knit.R $$source || exit 1; done

bench:
	$(RUN) python bench/run.py $(BENCH)
