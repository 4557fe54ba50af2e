PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
STUDY1 := results/de-ayala-study1.zarr
LOWEST := $(VENV)/lowest

.PHONY: study1 test test-lowest lint benchmark

study1: $(VENV)/.installed
	$(BIN)/thetagrid run experiments/de-ayala-study1.toml --store $(STUDY1)
	$(BIN)/thetagrid compare $(STUDY1) --table 3 --table findings

# The tests already fill every core, so BLAS's threads would only spin.
test: $(VENV)/.installed-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist worksteal

# With the oldest release of each dependency that pyproject.toml allows. PYTHON should be the oldest too.
test-lowest: $(VENV)/.installed-lowest
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[test]"
	$(LOWEST)/$(notdir $(BIN))/python -m pytest -q $(or $(TESTS),-n auto)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
