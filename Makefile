# A thin front for CMakePresets.json. Targets install the packages they miss, and say so.
#
#     make                 build/ffk, the libraries and the examples
#     make run             the default expert, on the GPU if there is one
#     make test            every test but the large ones
#     make test-large      the tests that need gigabytes or minutes
#     make test-sanitize   the quick tests, on the CPU, under ASan and UBSan
#     make lint            clang-format, clang-tidy, ruff and mypy
#     make clean
#
# Options go to CMake, which remembers them: make CMAKE_FLAGS=-DFFK_CUDA=OFF

JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

# .ci/setup puts a CMake in .venv/cmake only where the system's is too old. The CUDA toolkit does
# not add itself to PATH.
export PATH := $(CURDIR)/.venv/cmake/bin:$(PATH):/usr/local/cuda/bin
MAKEFLAGS += --no-print-directory

.PHONY: all run test test-large test-sanitize lint clean
.NOTPARALLEL:

# $(call build,PACKAGES,PRESET)
build = .ci/setup $(1) && cmake --preset $(2) $(CMAKE_FLAGS) && cmake --build --preset $(2) -j $(JOBS)

all:
	$(call build,build,default)

run: all
	build/ffk run --check

test:
	$(call build,test,test) && ctest --preset test -j $(JOBS)

test-large:
	$(call build,test,test) && ctest --preset large

test-sanitize:
	$(call build,test,sanitize) && ctest --preset sanitize -j $(JOBS)

lint:
	.ci/setup test lint && cmake --preset test $(CMAKE_FLAGS) && JOBS=$(JOBS) .ci/lint

clean:
	rm -rf build build-sanitize
