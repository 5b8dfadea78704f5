# `make demo` and `make test` set up all that they need: in .venv, and with apt for the tests' programs.

PYTHON ?= python3
BIN := .venv/bin
ON_EVERY_PYTHON := tests/scripts/test_running.py tests/core/test_executor.py tests/core/test_functions.py tests/cli/test_doctor.py

# The name goes to the shell as a variable, unexpanded, so that quotes, spaces and $ in it stay text.
unexport FILE
MAKEOVERRIDES :=
demo: export DEMO_FILE := $(value FILE)

.PHONY: demo test test-conda lint portable types-darwin types-win32 wheels docs clean

ifdef FILE
demo: .venv/has-documents
	@$(BIN)/skillyard run text-extractor.extract_text_from_pdf "file_path=$$DEMO_FILE"
else
demo: .venv/has-core
	@$(BIN)/python examples/demo.py
endif

# Four even on two cores, since many tests wait for a deadline or a server. The tests start thousands of
# processes, and those that may not write bytecode would each compile the source again.
test: .venv/has-dev
	@.ci/system-packages
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 4 --dist worksteal

# The newest Python, in a build that lacks some of the usual system calls, on the tests of a call's whole path.
test-conda: .venv/has-dev
	test -d .venv/conda || micromamba create --quiet --yes --prefix $(CURDIR)/.venv/conda --channel conda-forge python=3.14
	$(BIN)/uv pip install --quiet --python .venv/conda/bin/python --compile-bytecode --editable '.[testing,files]'
	.venv/conda/bin/python -m compileall -q src
	.venv/conda/bin/pytest --numprocesses 4 $(ON_EVERY_PYTHON)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What the manual says works on other systems must at least load there.
portable: types-darwin types-win32

types-darwin types-win32: types-%: .venv/has-dev
	$(BIN)/mypy --config-file .ci/portable.ini --platform $* --cache-dir .mypy_cache/$*

# Every extra must install with no compiler. nkeys has no wheel, but is pure Python.
PLATFORMS := x86_64-manylinux_2_34 aarch64-manylinux_2_34 aarch64-apple-darwin
EXTRAS := all langchain openai-agents pydantic-ai

wheels: .venv/has-dev
	@for python in 3.11 3.12 3.13 3.14; do for platform in $(PLATFORMS); do echo $$python $$platform; done; done | \
		MACOSX_DEPLOYMENT_TARGET=14.0 xargs -L 1 -P 12 sh -c '$(BIN)/uv pip compile --quiet pyproject.toml \
		$(EXTRAS:%=--extra %) --only-binary :all: --no-binary nkeys --python-version $$0 --python-platform $$1 \
		> /dev/null || { echo "Python $$0 on $$1 lacks a wheel." >&2; exit 1; }'

docs: .venv/has-dev
	$(BIN)/python docs/generate.py

clean:
	rm -rf .venv dist

# Set-up reports to stderr, so that `make demo FILE=report.pdf > text.txt` holds the text alone.
.venv/has-core: pyproject.toml | $(BIN)/pip
	@echo "Installing skillyard into .venv" >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable . >&2
	@touch $@

.venv/has-documents: pyproject.toml | $(BIN)/pip
	@echo "Installing skillyard[documents] into .venv" >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[documents]' >&2
	@touch $@ .venv/has-core

# uv installs these several hundred packages in a fraction of pip's time. A sandbox cannot write bytecode.
.venv/has-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	@touch $@ .venv/has-core .venv/has-documents

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Skillyard needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/system-packages python3-venv >&2
	@$(PYTHON) -m venv .venv >&2
