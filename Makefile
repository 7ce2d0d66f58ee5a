# Every target sets up what it needs in .venv, and builds.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
export PATH := $(BIN):$(PATH)

BUILD_DIR := build/python
BUILT := $(VENV)/.built
BUILD_INPUTS := CMakeLists.txt kernels.yaml $(shell find cmake csrc -type f)
INSTALLED := build/prefix/.installed
RUNNER := examples/executorch_runner
CPP_FILES = $(shell git ls-files '*.cpp' '*.h')

# Builds a separate CMake project against the installed library.
build_project = $(BIN)/cmake -S $(1) -B build/$(1) -G Ninja -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_PREFIX_PATH=$(CURDIR)/build/prefix && $(BIN)/cmake --build build/$(1)

# Builds the targets $(3) in build/$(1), with the CMake options $(2). Clang compiles the kernels
# under sanitizers far faster than GCC does, and brings libFuzzer.
CLANG ?= clang++-19
SECONDS ?= 600
build_sanitized = $(BIN)/cmake -S . -B build/$(1) -G Ninja -DCMAKE_CXX_COMPILER=$(CLANG) \
  -DCMAKE_BUILD_TYPE=None -DFUSED_QUANT_TESTS=ON $(2) && \
  $(BIN)/cmake --build build/$(1) -j $(JOBS) --target $(3)
ADDRESS := -DFUSED_QUANT_SANITIZE=address,undefined
THREAD := -DFUSED_QUANT_SANITIZE=thread -DFUSED_QUANT_ISAS=portable

.PHONY: example-cpp example-executorch test-embedding test-cross test-cuda test-sanitize fuzz
.PHONY: build test test-cpp test-python demo bench lint format test-package clean

build: $(BUILT)

test: test-cpp test-python

test-cpp: $(BUILT)
	$(BIN)/cmake --build $(BUILD_DIR)
	$(BIN)/ctest --test-dir $(BUILD_DIR) --output-on-failure --parallel $(JOBS)

test-python: $(BUILT) $(VENV)/.group-test
	$(BIN)/python -m pytest $(ARGS)

test-cross: $(VENV)/.group-base
	$(BIN)/python tests/cross/run.py --jobs $(JOBS) $(ARGS)

test-cuda: $(BUILT) $(VENV)/.group-test $(VENV)/.group-cuda
	$(BIN)/python -m pytest tests/cuda $(ARGS)

test-sanitize: $(VENV)/.group-base
	$(call build_sanitized,address,$(ADDRESS),all)
	$(BIN)/ctest --test-dir build/address --output-on-failure --parallel $(JOBS)
	$(call build_sanitized,thread,$(THREAD),test_threads test_program)
	build/thread/test_threads
	build/thread/test_program

fuzz: $(VENV)/.group-base
	$(call build_sanitized,address,$(ADDRESS),fuzz_arguments)
	mkdir -p build/corpus
	build/address/fuzz_arguments build/corpus -max_total_time=$(SECONDS) -max_len=64 \
	  -len_control=0 -timeout=10 -artifact_prefix=build/ $(ARGS)

demo: $(BUILT)
	$(BIN)/python -m examples.demo $(ARGS)

bench: $(BUILT) $(INSTALLED) $(VENV)/.group-bench
	$(call build_project,benchmarks/native)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.group-base $(VENV)/.group-test $(VENV)/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/python .ci/check_includes.py
	$(BIN)/mypy
	$(BIN)/cmake -S . -B build/lint -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DFUSED_QUANT_PYTHON=ON -DFUSED_QUANT_EXECUTORCH=ON -DPython_EXECUTABLE=$(BIN)/python \
	  -DFUSED_QUANT_TESTS=ON -Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	$(BIN)/run-clang-tidy.py -quiet -p build/lint -j $(JOBS) \
	  -extra-arg=-Wno-unknown-warning-option '$(CURDIR)/csrc/'

format: $(VENV)/.group-lint
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CPP_FILES)

example-cpp: $(INSTALLED)
	$(call build_project,examples/cpp)
	build/examples/cpp/network

example-executorch: $(BUILT) $(INSTALLED)
	$(call build_project,$(RUNNER))
	$(BIN)/python $(RUNNER)/export.py build/$(RUNNER)
	cd build/$(RUNNER) && ./runner delegate.pte input.bin expected.bin
	cd build/$(RUNNER) && ./runner kernels.pte input.bin expected.bin
	! ldd build/$(RUNNER)/runner | grep -E 'lib(torch|c10|python)[^/]* =>'

test-embedding: $(VENV)/.group-base
	.ci/check_embedding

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
	FUSED_QUANT_EXECUTORCH=1 \
	  $(BIN)/python -m pip install --no-build-isolation --no-deps --editable . \
	  -C build-dir=$(BUILD_DIR) -C cmake.define.FUSED_QUANT_TESTS=ON
	touch $@

# Absent after the build directory is deleted, which then counts as a change.
$(BUILD_DIR)/CMakeCache.txt:

$(INSTALLED): $(VENV)/.group-base $(BUILD_INPUTS)
	$(BIN)/cmake -S . -B build/library -G Ninja -DFUSED_QUANT_EXECUTORCH=ON \
	  -DPython_EXECUTABLE=$(BIN)/python \
	  -DCMAKE_CXX_FLAGS="-fno-exceptions -fno-rtti -fno-asynchronous-unwind-tables"
	$(BIN)/cmake --build build/library -j $(JOBS)
	$(BIN)/cmake --install build/library --prefix $(@D)
	touch $@
