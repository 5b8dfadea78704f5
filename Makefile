# `make demo` and `make test` set up all that they need, in .venv.

PYTHON ?= python3
FILE ?= examples/sample.pdf
BIN := .venv/bin

# The name goes to the shell as a variable, unexpanded, so that quotes, spaces and $ in it stay text.
unexport FILE
MAKEOVERRIDES :=
demo: export DEMO_FILE := $(value FILE)

.PHONY: demo test lint docs clean

demo: .venv/has-documents
	@$(BIN)/skillyard run text-extractor.extract_text_from_pdf "file_path=$$DEMO_FILE"

# Four even on two cores, since many tests wait for a deadline or a server.
test: .venv/has-dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-dev
	$(BIN)/python docs/generate.py

clean:
	rm -rf .venv dist

# Set-up reports to stderr, so that `make demo > text.txt` holds the text alone.
.venv/has-documents: pyproject.toml | $(BIN)/pip
	@echo "Installing skillyard[documents] into .venv" >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[documents]' >&2
	@touch $@

# uv installs these several hundred packages in a fraction of pip's time. A sandbox cannot write bytecode.
.venv/has-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Skillyard needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv >&2
