# A thin front for CMakePresets.json. Targets install the packages they miss, and say so.
#
#     make                 build/ffk, the libraries and the examples
#     make run             the default expert, on the GPU if there is one
#     make install         to PREFIX (default /usr/local), under DESTDIR if that is set
#     make package         the same files with code for every card, as build/ffk-VERSION-linux-*.tar.gz
#     make wheel           the Python package with code for every card, in build/
#
#     make test            every test but the large ones
#     make test-large      the tests that need gigabytes or minutes
#     make test-sanitize   the tests and short runs of the fuzzers, with clang, ASan and UBSan
#     make test-threads    the tests that start threads, under TSan
#     make test-arm        the quick tests of the NEON kernels, under qemu
#     make test-python     the tests of the Python tools
#     make test-torch      comparisons with PyTorch, transformers and llama.cpp; needs micromamba
#     make test-package    the Python package, installed from a wheel; needs micromamba
#     make test-llama      the llama.cpp integration, against the pinned sources; needs CUDA
#     make test-install    programs outside the checkout, built against ffk in every way
#     make test-sm120      compile the kernel for other cards as Blackwell's machine code
#     make test-abi        compare the libraries with the record in abi/
#     make abi             replace that record
#     make lint            clang-format, clang-tidy, ruff, mypy, shellcheck and .ci/includes.py
#     make clean
#
# Options go to CMake, which remembers them: make CMAKE_FLAGS=-DFFK_CUDA=OFF

JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PREFIX ?= /usr/local

# .ci/setup puts a CMake in .venv/cmake only where the system's is too old. The CUDA toolkit does
# not add itself to PATH.
export PATH := $(CURDIR)/.venv/cmake/bin:$(PATH):/usr/local/cuda/bin
export JOBS
MAKEFLAGS += --no-print-directory

CHECKS := test-sanitize test-threads test-arm
ABI_LIBRARIES := build-abi/libffk.so build-abi/libffk_checkpoint.so

.PHONY: all run install package wheel test test-large $(CHECKS) test-python test-torch test-package \
        test-llama test-install test-sm120 test-abi abi lint clean
.NOTPARALLEL:

# $(call build,PACKAGES,PRESET)
build = .ci/setup $(1) && cmake --preset $(2) $(CMAKE_FLAGS) && cmake --build --preset $(2) -j $(JOBS)

all:
	$(call build,build,default)

run: all
	build/ffk run --check

install: all
	cmake --install build --prefix "$(PREFIX)"

package:
	$(call build,build,package) && cpack --config build-package/CPackConfig.cmake -B build

wheel:
	.ci/setup build && python3 -m pip wheel --no-deps --wheel-dir build . \
	    -Ccmake.define.FFK_CUDA_ARCHITECTURES=all

test:
	$(call build,test,test) && ctest --preset test -j $(JOBS)

test-large:
	$(call build,test,test) && ctest --preset large

$(CHECKS): test-%:
	$(call build,test $*,$*) && ctest --preset $* -j $(JOBS)

test-python: all
	.ci/setup python abi && .venv/python/bin/pytest --quiet tests/python tests/abi tests/ci

# The environment's other programs, such as its Python, come after the system's.
test-torch: all
	.ci/setup torch && PATH="$$PATH:$(CURDIR)/.venv/torch/bin" \
	    .venv/torch/bin/pytest --quiet -rs tests/cli/torch

test-package: all
	.ci/setup torch && tests/package/run.sh build

test-llama: all
	.ci/setup test llama && cmake --install build --prefix build/llama/prefix >/dev/null
	CPATH=$(CURDIR)/.venv/llama/nvml tests/integrations/llama.cpp/run .venv/llama/source \
	    build/llama/prefix build/llama

test-install: all
	.ci/setup install && tests/install/run build

test-sm120:
	mkdir -p build && nvcc -I. -Iinclude -std=c++17 -Werror=all-warnings -arch=sm_120 -cubin \
	    cuda/pipelined/kernel.cu -o build/pipelined.cubin

test-abi:
	$(call build,abi,abi) && python3 abi/check.py $(ABI_LIBRARIES)

abi:
	$(call build,abi,abi) && python3 abi/check.py --record $(ABI_LIBRARIES)

lint:
	.ci/setup test lint && cmake --preset test $(CMAKE_FLAGS) && .ci/lint

clean:
	rm -rf build build-package build-sanitize build-threads build-arm build-abi
