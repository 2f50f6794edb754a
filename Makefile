PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INTERPRETER := $(BIN)/python$(PYTHON_VERSION)
TORCH_BIN := .venv-torch/bin
PACKAGES := cli engine simulator sources store tui

.PHONY: demo test test-consumers test-torch lint check benchmarks

demo: .venv/.plain
	$(BIN)/birchlog demo

test: .venv/.test
	$(BIN)/pytest -n 2

# Reads the exports back with datasets and torchvision, which are too large for `test`.
test-consumers: .venv/.test .venv/.consumers
	$(BIN)/pytest tests/consumers/test_loaders.py

# The `torch` extra has its own environment: it takes 6 GB, and needs an older tokenizers.
test-torch: .venv-torch/.installed
	$(TORCH_BIN)/pytest tests/torch_extra

# mypy and import-linter need the installed shape, with every package inside birchlog/.
lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/lint/birchlog
	ln -sf $(addprefix $(CURDIR)/,$(PACKAGES) $(wildcard birchlog/*.py)) build/lint/birchlog/
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p birchlog
	cd build/lint && ../../$(BIN)/lint-imports ../../pyproject.toml

check: lint test

benchmarks: .venv/.test .venv/.benchmarks
	$(BIN)/python -m benchmarks

# The target is named after the version, so an environment of another Python is replaced.
$(INTERPRETER):
	@$(PYTHON) -V 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || { \
		echo "birchlog needs Python $(PYTHON_VERSION), and '$(PYTHON)' is missing or another version." \
			"Install it (for example: uv python install $(PYTHON_VERSION)), or run:" \
			"make PYTHON=/path/to/python$(PYTHON_VERSION)" >&2; \
		exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/.plain: pyproject.toml | $(INTERPRETER)
	$(BIN)/pip install --quiet --editable .
	touch $@

# Compiling all of torch would take longer than the tests do.
.venv-torch/.installed: pyproject.toml | $(INTERPRETER)
	$(INTERPRETER) -m venv --clear .venv-torch
	$(TORCH_BIN)/pip install --quiet --no-compile --editable ".[torch,dask]" \
		hypothesis pytest pytest-asyncio
	touch $@

.venv/.%: pyproject.toml | $(INTERPRETER)
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
