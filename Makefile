RUN := tools/run
# The tests of one file share a Spark session, so they stay on one worker.
PYTEST := pytest --numprocesses 2 --dist loadfile
testthat = env NOT_CRAN=true Rscript -e 'testthat::test_local(filter = $(1), load_package = "installed", reporter = "check")'

.PHONY: demo test test-all test-python test-r test-beam test-older test-no-tensorflow test-clusters test-clusters-quick stress stress-quick check site lint docs vignettes bench

demo:
	@mkdir -p .build/demo && cd .build/demo && ../../$(RUN) Rscript ../../demo/iris.R

test:
	$(MAKE) --no-print-directory --jobs 2 test-all CASES='-m "not slow"' SKIP_SLOW_TESTS=true

test-all: test-python test-r

test-python:
	$(RUN) $(PYTEST) $(CASES)

test-r:
	$(RUN) $(call testthat,NULL)

test-beam:
	$(RUN) tools/with-pypi beam $(PYTEST) tests/python/test_beam.py tests/python/manual -k beam

test-older: FILES = $(addprefix tests/python/spark/test_spark_,smoke.py pruning.py streams.py lean_executors.py)
test-older: JOINS = tests/python/spark/test_spark_write.py::test_a_broadcast_join_reads_its_large_side_directly
test-older:
	$(RUN) tools/with-pypi spark41 $(PYTEST) $(wordlist 1,2,$(FILES))
	$(RUN) tools/with-pypi spark35 $(PYTEST) $(FILES) $(JOINS)
	$(RUN) tools/with-pypi spark35 $(call testthat,"^spark-(write|read|predict)")

test-no-tensorflow: WITH = $(RUN) tools/with-pypi no-tensorflow
test-no-tensorflow:
	$(WITH) python -c 'import importlib.util, torch, jax; assert not importlib.util.find_spec("tensorflow")'
	$(WITH) $(PYTEST) $(addprefix tests/python/training/test_,order.py sides.py frameworks.py) -k "not any_workers"

test-clusters-quick: CASES = -m "not long"
test-clusters test-clusters-quick:
	$(RUN) tools/install-stores
	$(RUN) tools/install-hadoop minicluster
	$(RUN) $(PYTEST) tests/python/clusters $(CASES)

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
