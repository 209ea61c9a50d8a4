PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest test-newest test-gpu lint bench bench-gpu figures

demo: .venv/.installed
	$(BIN)/tiletool resample samples/pictures -o out --size 256

test: .venv/.with-test
	$(BIN)/pytest -n auto

# What a library's version can change: files, and the command.
VERSIONED := tests/formats tests/command
test-lowest: .venv-lowest/.ready
	.venv-lowest/bin/python -m pytest -n auto $(VERSIONED)

test-newest: .venv-newest/.ready
	.venv-newest/bin/python -m pytest -n auto $(VERSIONED)

# CUDA=12 for a driver older than CUDA 13.
CUDA ?= 13
test-gpu: .venv/.with-test .venv/.with-cuda$(CUDA)
	$(BIN)/pytest --gpu

lint: .venv/.with-test .venv/.with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/.with-bench
	$(BIN)/python -m benchmarks

bench-gpu: .venv/.with-bench .venv/.with-torch .venv/.with-cuda$(CUDA)
	$(BIN)/python -m benchmarks gpu

figures: .venv/.with-bench
	$(BIN)/python docs/figures/make_figures.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv-lowest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) .ci/lowest.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/constraints.txt --editable '.[test]'
	touch $@

.venv-newest/.ready: pyproject.toml
	.ci/newest .venv-newest
	touch $@

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# Installs the project with one of its extras.
.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
