# Every target makes the virtual environment and installs what it needs first.

PYTHON ?= python3
VENV ?= .venv
LOWEST := $(VENV)/lowest
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
# Two test processes share the cores, so BLAS gets no threads of its own.
TEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2

.PHONY: demo test test-lowest test-all lint bench gpu-wheels gpu spec clean

demo: $(VENV)/has-nncore
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	$(TEST) -m "not slow" --dist loadfile

# The quick tests in an environment of their own, with each dependency at its lower bound.
test-lowest: $(LOWEST)/constraints.txt
	PIP_CONSTRAINT=$(abspath $<) $(MAKE) test VENV=$(LOWEST)

test-all: $(VENV)/has-test $(VENV)/has-peers
	$(TEST) -m slow -rsfE

lint: $(VENV)/has-lint $(VENV)/has-peers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy plugins/nncore-minimal/nncore_minimal plugins/nncore-torch/nncore_torch
	$(BIN)/lint-imports

bench: $(VENV)/has-test $(VENV)/has-peers
	$(BIN)/pytest tests/benchmarks/test_*.py --benchmark-quiet $(ARGS)

# The GPU check installs from wheels, so that its machine needs no network. See docs/gpu.md.
gpu-wheels: $(VENV)/has-nncore
	PYTHON=$(BIN)/python tests/gpu/wheels.sh build/wheels $(GPU_PYTHON)

gpu:
	tests/gpu/run.sh build/wheels $(PTB)

spec: $(VENV)/has-nncore
	$(BIN)/python -m nncore_spec.manual > spec/OPS.md

clean:
	rm -rf $(VENV)

$(LOWEST)/constraints.txt: pyproject.toml
	mkdir -p $(LOWEST)
	sed -nE '/^dependencies/,/^]/ s/^ *"([a-z-]+)>=([0-9.]+).*/\1==\2/p' $< > $@

$(VENV)/has-nncore: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/has-%: $(VENV)/has-nncore
	$(INSTALL) --group $*
	@touch $@
