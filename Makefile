PYTHON ?= python3
BIN := .venv/bin
# Of the test tools, only the modules that are used get compiled, once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest test-newest test-gpu gpu-bundle lint bench bench-gpu figures

demo: .venv/.installed
	$(BIN)/tiletool resample samples/pictures -o out --size 256

test: .venv/.with-test
	$(BIN)/pytest -n auto

# What a library's version can change: files, and the command.
VERSIONED := tests/formats tests/command
test-lowest: .venv-lowest/.ready
	.venv-lowest/bin/python -m pytest -n auto $(VERSIONED)

test-newest: .venv-newest/.ready
	.venv-newest/bin/python -m pytest -n auto --fresh-starts $(VERSIONED)

# CUDA=12 for a driver older than CUDA 13, or a GPU older than sm_75. The emulator's CuPy cannot share its environment.
CUDA ?= 13
GPU := .venv-cuda$(CUDA)
# Later releases are built for CUDA 13.
TORCH_12 := torch<2.11
TORCH_13 := torch
test-gpu: $(GPU)/.ready
	$(GPU)/bin/pytest --gpu -n auto

# For a GPU's machine that has this Python, CuPy and PyTorch, and no network.
BUNDLE_PYTHON ?= 3.12
gpu-bundle: | $(BIN)/python
	$(BIN)/python gpu_bundle/pack.py build/gpu-bundle $(BUNDLE_PYTHON)

lint: .venv/.with-test .venv/.with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/.with-bench .venv/.with-test
	$(BIN)/python -m benchmarks

bench-gpu: $(GPU)/.ready
	$(GPU)/bin/python -m benchmarks gpu

figures: .venv/.with-bench
	$(BIN)/python docs/figures/make_figures.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv-lowest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) .ci/lowest.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --no-compile --constraint .venv-lowest/constraints.txt --editable '.[test]'
	touch $@

$(GPU)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(GPU)
	$(GPU)/bin/pip install --quiet --editable '.[gpu-test,cuda$(CUDA)]' '$(TORCH_$(CUDA))'
	touch $@

.venv-newest/.ready: pyproject.toml
	.ci/newest .venv-newest
	touch $@

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# Installs the project with one of its extras.
.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
