# Short commands over the CMake build. Each first installs what it needs, and says so.
#
#   make                    build into $(BUILD), which then works like an install
#   make demo               run an example on 4 PEs
#   make smoke              a few tests of each part, in seconds once it is built
#   make test               build and run the tests; CTEST_FLAGS='-R tools' picks some
#   make test-gpu           the tests and the benchmark that need a GPU; skipped if there is none
#   make test-rdma          the suites on a verbs device, real or emulated; RDMA_TESTS=ucx picks some
#   make test-rdma-quick    the part of them that CI runs
#   make test-aarch64       cross-compile, and run the tests of one node under qemu-user
#   make lint               formatters, analysers, and warnings as errors with gcc and clang
#   make sanitize           the tests under the address, undefined and thread sanitizers
#   make fuzz               fuzz the parsers briefly; FUZZ_FLAGS=-max_total_time=600 does it at length
#   make bench              compare with the other libraries: here, or between HOSTS=a,b
#   make install PREFIX=DIR
#   make clean

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
RDMA_TESTS ?=
FUZZ_FLAGS ?= -seed=1 -runs=20000

MAKEFLAGS += --no-print-directory
NEED = sh tools/scripts/need.sh

# $(call compile,FOLDER,CMAKE FLAGS,TARGETS). A folder keeps the generator that it has.
define compile
cmake -S . -B "$(1)" --log-level=WARNING $(2) $(CMAKE_FLAGS) \
	$$(test ! -f "$(1)/CMakeCache.txt" && command -v ninja >/dev/null && echo -GNinja)
cmake --build "$(1)" --parallel $(JOBS) $(if $(3),--target $(3))
endef

# $(call run_tests,FOLDER,CTEST FLAGS). One test more than cores runs, since many wait for time-outs.
run_tests = cd "$(1)" && ctest --parallel $$(($(JOBS) + ($(JOBS) > 1))) \
	--output-on-failure --no-tests=error $(2) $(CTEST_FLAGS)

.PHONY: all demo smoke test test-gpu test-rdma test-rdma-quick test-aarch64 lint sanitize \
	sanitize-address sanitize-thread fuzz bench install clean
.NOTPARALLEL:

all:
	@$(NEED) build
	@$(call compile,$(BUILD),-DBUILD_TESTING=OFF)

demo:
	@$(NEED) build
	@$(call compile,$(BUILD),-DBUILD_TESTING=OFF,oshrun oshcc stencil)
	"$(BUILD)/bin/oshrun" -n 4 "$(BUILD)/examples/stencil"

smoke:
	@$(NEED) build test
	@$(call compile,$(BUILD),-DBUILD_TESTING=ON,smoke_programs)
	@$(call run_tests,$(BUILD),-L smoke)

test:
	@$(NEED) build test
	@$(call compile,$(BUILD),-DBUILD_TESTING=ON)
	@$(call run_tests,$(BUILD))

test-gpu:
	@$(NEED) build
	@$(call compile,$(BUILD)-gpu,-DFARSIDE_TEST_GPU_ONLY=ON,gpu_tests)
	@if "$(BUILD)-gpu/tests/bin/gpu_present" true; then \
		($(call run_tests,$(BUILD)-gpu,-L real-gpu -E benchmark)) && \
		($(call run_tests,$(BUILD)-gpu,-R real.benchmark --no-tests=ignore --verbose)); \
	else \
		test $$? = 77 && echo "The GPU tests and the benchmark were skipped: nothing has passed"; \
	fi

test-rdma:
	@$(NEED) build test rdma
	@$(call compile,$(BUILD),-DBUILD_TESTING=ON,all rdma_tests)
	tests/rdma/run "$(BUILD)" '$(value RDMA_TESTS)'

test-rdma-quick:
	@$(MAKE) test-rdma RDMA_TESTS=--quick

AARCH64 = -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64-linux-gnu.cmake
test-aarch64:
	@$(NEED) build aarch64
	@$(call compile,$(BUILD)-aarch64,-DBUILD_TESTING=ON $(AARCH64))
	@$(call run_tests,$(BUILD)-aarch64)

UNOPTIMISED = -DCMAKE_BUILD_TYPE=None -DFARSIDE_KERNEL_ARCH=
lint:
	@$(NEED) build test lint
	@$(call compile,$(BUILD),-DBUILD_TESTING=ON -DFARSIDE_WERROR=ON)
	@export CC=clang CXX=clang++; $(call compile,$(BUILD)-clang,-DFARSIDE_WERROR=ON $(UNOPTIMISED))
	@sh tools/scripts/lint.sh "$(BUILD)-clang" $(JOBS)

sanitize: sanitize-address sanitize-thread

# tests/sanitized.cmake says which tests are left out. No MPI is built for the thread sanitizer.
ADDRESS_AND_UNDEFINED = address,undefined
sanitize-address:
	@$(NEED) build test
	@$(call compile,$(BUILD)-asan,-DBUILD_TESTING=ON -DFARSIDE_SANITIZE=$(ADDRESS_AND_UNDEFINED))
	@$(call run_tests,$(BUILD)-asan,-LE no-sanitizer)

sanitize-thread:
	@$(NEED) build test
	@$(call compile,$(BUILD)-tsan,-DBUILD_TESTING=ON -DFARSIDE_SANITIZE=thread -DFARSIDE_MPI_SEARCH=OFF)
	@$(call run_tests,$(BUILD)-tsan,-LE 'no-sanitizer|no-tsan')

FUZZING = -DCMAKE_BUILD_TYPE=None -DFARSIDE_SANITIZE=fuzzer-no-link,$(ADDRESS_AND_UNDEFINED)
fuzz:
	@$(NEED) build test fuzz
	@export CC=clang CXX=clang++; $(call compile,$(BUILD)-fuzz,-DBUILD_TESTING=ON $(FUZZING),fuzzers)
	python3 tests/fuzz/run.py "$(BUILD)-fuzz/tests/bin" $(FUZZ_FLAGS)

# In a Slurm allocation of several nodes, the first two.
IS_ALLOCATION = $(filter-out 1,$(SLURM_JOB_NUM_NODES))
HOSTS ?= $(if $(IS_ALLOCATION),$(shell scontrol show hostnames | head -n 2 | paste -s -d , -))
bench: all
	@$(NEED) bench
	for suite in shmem mpi-allocate mpi-create mpi-dynamic blocks $(if $(HOSTS),,"blocks --tcp"); do \
		echo "$$suite:" && \
		bench/compare "$(BUILD)" --suite $$suite $(if $(HOSTS),--hosts "$(HOSTS)") || exit 1; \
	done

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

clean:
	for folder in "$(BUILD)" "$(BUILD)-clang" "$(BUILD)-asan" "$(BUILD)-tsan" "$(BUILD)-gpu" \
			"$(BUILD)-aarch64" "$(BUILD)-fuzz"; do \
		if [ -f "$$folder/CMakeCache.txt" ] && [ ! -f "$$folder/CMakeLists.txt" ]; then \
			rm -rf "$$folder"; \
		fi; \
	done
