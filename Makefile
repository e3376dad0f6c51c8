PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-long test-pymc test-numpyro test-anndata bench bench-state

demo: .venv/product.ok
	@$(BIN)/streamppm demo

test: .venv/dev.ok
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup -m "not long"

test-long: .venv/dev.ok
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup -m long

test-pymc test-numpyro: test-%: .venv/product.ok build/%/installed.ok
	LIBRARY=$* STREAMPPM=$(BIN)/streamppm PYTHONPATH=connectors \
	build/$*/bin/pytest -sv --noconftest tests/languages

# It would hold the other tests' pandas back.
test-anndata: build/anndata/installed.ok
	build/anndata/bin/python -m pip install --quiet --disable-pip-version-check -e . hypothesis
	build/anndata/bin/pytest -q tests/test_matrices.py -k anndata

build/%/installed.ok:
	$(PYTHON) -m venv build/$*
	build/$*/bin/python -m pip install --quiet --disable-pip-version-check $* pytest
	@touch $@

bench: .venv/bench.ok
	$(BIN)/python -m benchmarks.scan $(ARGS)

bench-state: .venv/product.ok
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.state $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product.ok: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/%.ok: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	@touch $@
