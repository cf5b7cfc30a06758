PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
GPU ?= cuda:0
TORCH ?= torch==2.13.0
ROCM ?= .rocm
BIN := $(VENV)/bin

.PHONY: demo docs test test-gpu gpu-report test-torch test-rocm test-cuda12 test-python314 test-oldest-mypy test-installs test-lowest fuzz differential bench lint

demo: $(VENV)/installed-demo
	$(BIN)/python examples/particles.py

docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

test: lint
	$(BIN)/pytest -q -n auto

test-gpu: $(VENV)/installed
	KERNELABI_DEVICE=$(GPU) $(BIN)/pytest -q $(OPTIONS) $$($(BIN)/python -m tests.gpu.selection $(GPU))

# This uses $(PYTHON) as it is, and installs nothing.
gpu-report:
	$(PYTHON) -m tests.gpu.report "$(or $(FOLDER),$(error Say where to write it: make gpu-report FOLDER=results))" $(OPTIONS)

test-torch:
	$(MAKE) .venv-torch/installed VENV=.venv-torch
	.venv-torch/bin/pip install --quiet "$(TORCH)"
	.venv-torch/bin/pytest -q tests/torch

test-rocm: export ROCM_PATH = $(abspath $(ROCM))
test-rocm: $(VENV)/installed $(ROCM)/lib/libhiprtc.so
	$(BIN)/pytest -q -m rocm
	$(BIN)/pytest -q -p tests.amd.survey tests/compiler tests/stdlib tests/runtime/launch/test_index_space.py
	$(BIN)/python -m tests.differential.amd_structs 1000

%/lib/libhiprtc.so:
	micromamba create --yes --quiet --prefix "$(abspath $*)" --override-channels --channel conda-forge hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3

test-cuda12:
	$(MAKE) .venv-cuda12/installed VENV=.venv-cuda12 EXTRAS=dev-cu12
	.venv-cuda12/bin/pytest -q -n auto

test-python314:
	$(MAKE) .venv-3.14/installed VENV=.venv-3.14 PYTHON=python3.14
	.venv-3.14/bin/pytest -q -n auto

test-oldest-mypy:
	$(MAKE) .venv-mypy/installed VENV=.venv-mypy
	.venv-mypy/bin/pip install --quiet mypy==1.20.0
	.venv-mypy/bin/pytest -q tests/typing

test-installs: $(VENV)/installed
	$(BIN)/python tests/installs.py

test-lowest: $(VENV)/installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --clear --seed --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct --editable ".[dev]"
	.venv-lowest/bin/pytest -q -n auto

fuzz: $(VENV)/installed
	for parser in ptx tables layouts lockfile binaries code_objects libraries; do $(BIN)/python -m tests.fuzz.$$parser 600 || exit; done

differential: $(VENV)/installed
	for name in includes builds kernels bounds structs mirrors; do $(BIN)/python -m tests.differential.driver $$name 1800 || exit; done

# Whole processes are timed with their bytecode cached, as an installed package has it.
bench: export PYTHONDONTWRITEBYTECODE =
bench:
	$(MAKE) .venv-bench/installed VENV=.venv-bench EXTRAS=bench
	for script in benchmarks/*.py; do .venv-bench/bin/python $$script || exit; done

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each set of packages has its own stamp, so that a smaller one never stands in for a larger.
$(VENV)/installed: PACKAGES = .[$(EXTRAS)]
$(VENV)/installed-demo: PACKAGES = .
$(VENV)/installed-docs: PACKAGES = .[docs]
$(VENV)/installed $(VENV)/installed-demo $(VENV)/installed-docs: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable "$(PACKAGES)"
	touch $@
