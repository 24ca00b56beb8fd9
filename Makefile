PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin

.PHONY: demo test lint format

demo: .venv/base
	$(BIN)/blurseg run docs/samples -o out/demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# mypy and import-linter cannot follow the directory mapping of pyproject.toml, so they read the installed layout.
lint: .venv/full
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --no-compile --target build/check .
	cd build/check && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p blurseg
	cd build/check && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml
	rm -rf build

format: .venv/full
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# The target names the version, so an environment of another Python is replaced.
$(BIN)/python$(PYTHON_VERSION):
	@$(PYTHON) -V 2>/dev/null | grep -q " $(PYTHON_VERSION)\." || { echo "blurseg needs Python $(PYTHON_VERSION):\
	 install it, for example with 'uv python install $(PYTHON_VERSION)', or pass PYTHON=/path/to/it" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/base: pyproject.toml | $(BIN)/python$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/full: pyproject.toml | $(BIN)/python$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable ".[tensorflow,cluster,dev]"
	@echo "Compiling the matting library, which takes up to two minutes the first time"
	$(BIN)/python -c "import pymatting"
	touch $@ .venv/base
