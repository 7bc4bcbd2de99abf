# The first supported interpreter in this list creates .venv. scikit-image and ONNX Runtime have
# no stable release for Python 3.15 yet.
PYTHON ?= python3 python3.14 python3.13 python3.12
IS_SUPPORTED := --version 2>/dev/null | grep -qE '^Python 3\.1[234]\.'
REQUIREMENT := Restoration Lab needs Python 3.12 to 3.14 (scikit-image has no stable release for 3.15)
BIN := .venv/bin
CHECK_VENV := $(BIN)/python $(IS_SUPPORTED) || { \
	echo "$(REQUIREMENT), but .venv has $$($(BIN)/python --version). Delete .venv and retry." >&2; \
	exit 1; }

# TORCH=cpu installs PyTorch from its CPU index, which saves about 6 GB of CUDA on Linux.
TORCH ?=
INSTALL_TORCH = $(if $(TORCH),$(BIN)/python -m pip install '$(shell grep '^torch[>=]' requirements.txt)' \
	--index-url https://download.pytorch.org/whl/$(TORCH))

.PHONY: run test

run: .venv/.app
	$(BIN)/python -c 'from restorelab.models.dinov2_weights import find_dinov2_weights; find_dinov2_weights()'
	$(BIN)/python app.py

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

$(BIN)/python:
	@for python in $(PYTHON); do \
		if "$$python" $(IS_SUPPORTED); then set -x; exec "$$python" -m venv .venv; fi; \
	done; \
	echo "$(REQUIREMENT). Tried: $(PYTHON)." >&2; \
	echo "Install Python 3.14 (https://www.python.org/downloads/), or pass PYTHON=/path/to/python." >&2; \
	exit 1

.venv/.app: requirements.txt pyproject.toml | $(BIN)/python
	@$(CHECK_VENV)
	$(INSTALL_TORCH)
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.dev: requirements.txt pyproject.toml | $(BIN)/python
	@$(CHECK_VENV)
	$(INSTALL_TORCH)
	$(BIN)/python -m pip install --editable '.[dev]'
	command -v chromium || $(BIN)/python -m playwright install chromium
	touch $@ .venv/.app
