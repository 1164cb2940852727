PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The tests start many processes, each of which would otherwise compile the same sources again.
unexport PYTHONDONTWRITEBYTECODE

# A little of every layer: under a minute on two cores, once the kernels are compiled.
QUICK := test_layers.py public core jit/test_sources.py kernels/test_maths.py io/test_formats.py io/test_columns.py \
	estimators/test_contract.py learners/test_linear.py checkpoint/test_objects.py evaluation/test_evaluate.py \
	monitoring/test_keyed.py stopping adapters/test_callables.py studies/test_storage.py cli/test_estimate.py

.PHONY: demo quick test lint docs bench-setup
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-plot
	$(BIN)/oeuvre demo

quick: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n auto --dist loadfile $(addprefix tests/,$(QUICK))

# By default files with few tests go last, and those of the benchmarks would then keep one worker busy alone.
test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The site goes to build/site, and a broken link fails it. To read it: python -m http.server -d build/site
docs: $(VENV)/.has-docs
	mkdir -p build
	$(BIN)/typer --app app oeuvre_fast.cli._app utils docs --name oeuvre --output build/help.md
	sed '1,/^## /{/^## /!d;}' build/help.md > build/commands.md
	PATH="$(abspath $(BIN)):$$PATH" zensical build --clean --strict

bench-setup: $(VENV)/.has-bench

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The tests import little of PyTorch and the rest, and Python compiles that much as it goes.
$(VENV)/.has-test: PIP_FLAGS := --no-compile

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	@touch $@
