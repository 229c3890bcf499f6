RUN := tools/run
testthat = env NOT_CRAN=true Rscript -e 'testthat::test_local(filter = $(1), load_package = "installed", reporter = "check")'

.PHONY: demo test test-python test-r test-latest test-no-tensorflow stress stress-quick check site lint docs vignettes bench

demo:
	@mkdir -p .build/demo && cd .build/demo && ../../$(RUN) Rscript ../../demo/iris.R

test: test-python test-r

test-python:
	$(RUN) pytest

test-r:
	$(RUN) $(call testthat,NULL)

test-latest:
	$(RUN) tools/with-pypi latest pytest
	$(RUN) tools/with-pypi latest $(call testthat,"^(spark-(write|read|predict|source)|pysparklyr)")
	$(RUN) tools/with-pypi spark35 pytest $(addprefix tests/python/spark/test_spark_,smoke.py pruning.py streams.py)
	$(RUN) tools/with-pypi spark35 $(call testthat,"^spark-(write|read|predict)")

test-no-tensorflow: export RECIPE = tools/no-tensorflow.yml
test-no-tensorflow:
	$(RUN) python -c 'import importlib.util, torch, jax; assert not importlib.util.find_spec("tensorflow")'
	$(RUN) pytest $(addprefix tests/python/training/test_,order.py sides.py frameworks.py)

stress:
	$(RUN) pytest tests/python/stress

stress-quick:
	$(RUN) pytest tests/python/stress -m quick

check:
	$(RUN) tools/check-cran
	$(RUN) tools/check-installs

site:
	$(RUN) Rscript -e 'pkgdown::build_site(preview = FALSE)'

lint:
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) Rscript -e 'lints <- lintr::lint_dir(); print(lints); quit(status = length(lints) > 0)'

docs:
	$(RUN) Rscript -e 'roxygen2::roxygenise()'
	$(RUN) python bench/chart.py

vignettes:
	for source in vignettes/_src/*.Rmd; do $(RUN) Rscript tools/knit.R $$source || exit 1; done

bench:
	$(RUN) python bench/run.py $(BENCH)
