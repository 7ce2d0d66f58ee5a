# Every target sets up what it needs in .venv, and builds.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
export PATH := $(BIN):$(PATH)

BUILD_DIR := build/python
BUILT := $(VENV)/.built
BUILD_INPUTS := CMakeLists.txt kernels.yaml $(shell find cmake csrc -type f)
CPP_FILES = $(shell git ls-files '*.cpp' '*.h')

.PHONY: build test test-cpp test-python demo bench lint format test-package clean

build: $(BUILT)

test: test-cpp test-python

test-cpp: $(BUILT)
	$(BIN)/cmake --build $(BUILD_DIR)
	$(BIN)/ctest --test-dir $(BUILD_DIR) --output-on-failure --parallel $(JOBS)

test-python: $(BUILT) $(VENV)/.group-test
	$(BIN)/python -m pytest $(ARGS)

demo: $(BUILT)
	$(BIN)/python examples/demo.py $(ARGS)

bench: $(BUILT) $(VENV)/.group-bench
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.group-base $(VENV)/.group-test $(VENV)/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/python .ci/check_includes.py
	$(BIN)/mypy
	$(BIN)/cmake -S . -B build/lint -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DFUSED_QUANT_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python \
	  -Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	$(BIN)/run-clang-tidy.py -quiet -p build/lint -j $(JOBS) \
	  -extra-arg=-Wno-unknown-warning-option '$(CURDIR)/csrc/'

format: $(VENV)/.group-lint
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CPP_FILES)

test-package:
	.ci/check_package

clean:
	rm -rf build dist $(BUILT)

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

# The dependency groups of pyproject.toml. Naming base too keeps its pins.
.PRECIOUS: $(VENV)/.group-%
$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --group base --group $*
	touch $@

$(BUILT): $(VENV)/.group-base $(BUILD_INPUTS) $(BUILD_DIR)/CMakeCache.txt
	$(BIN)/python -m pip install --no-build-isolation --no-deps --editable . \
	  -C build-dir=$(BUILD_DIR) -C cmake.define.FUSED_QUANT_TESTS=ON
	touch $@

# Absent after the build directory is deleted, which then counts as a change.
$(BUILD_DIR)/CMakeCache.txt:
