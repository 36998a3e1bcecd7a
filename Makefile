# `make` builds; `make help` lists the rest. Each target installs what it needs.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
# Set either to an existing Python environment, and it is used as it is.
DEV_ENV ?= build/env/dev
ORACLE_ENV ?= build/env/oracle

SPRAT := build/release/sprat
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.cpp' '*.h')

.PHONY: build install java demo test test-oracles race firmware bench lint format build-profile examples clean help \
        build-arm64 test-arm64 race-arm64 build-profile-arm64 bench-bindings race-drop-in check-libcxx \
        test-sanitized fuzz sweep bench-limits \
        configure-arm64 configure-tests java-tools dev-env oracle-env

build: ## Build build/release/sprat
	@tools/setup.sh build
	@cmake --preset release --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset release --parallel $(JOBS) --target sprat_cli sprat_shared

install: build ## Install the command, the shared library and its headers under PREFIX
	cmake --install build/release --prefix $(PREFIX)

java: ## Build build/java/sprat.jar and build/release/libsprat_jni.so
	@tools/setup.sh build java
	@cmake --preset release --log-level=WARNING -DSPRAT_BUILD_JAVA=ON $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset release --parallel $(JOBS) --target sprat_jni
	mvn --batch-mode --quiet -f bindings/java package -DskipTests

demo: build ## Compare a MobileNetV2 in fp32 and in int8
	$(SPRAT) compare examples/mobilenet_v2_fp32.pte examples/mobilenet_v2_int8.pte -i examples/images \
	  --html build/demo.html
	@echo; echo "The same as a page: build/demo.html"

test: configure-tests dev-env ## Run every test that needs no PyTorch
	cmake --build --preset release --parallel $(JOBS)
	ctest --preset release --parallel $(JOBS)
	$(DEV_ENV)/bin/python -m pytest -q

test-sanitized: ## Run the C++ tests and the fuzzer's findings under Clang's sanitizers
	@tools/setup.sh build test clang
	@cmake --preset sanitize --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset sanitize --parallel $(JOBS) --target unit_tests
	ctest --preset sanitize --parallel $(JOBS)
	@cmake --preset sanitize-threads --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset sanitize-threads --parallel $(JOBS) --target runtime_tests
	ctest --preset sanitize-threads

fuzz: oracle-env ## Fuzz each parser for 20 minutes; FUZZ=--help shows the options
	@tools/setup.sh build test clang
	@cmake --preset fuzz --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset fuzz --parallel $(JOBS) --target fuzzer
	$(ORACLE_ENV)/bin/python -m tools.fuzz $(FUZZ)

test-oracles: configure-tests oracle-env ## Check full-size and random models against their own runtimes, live
	cmake --build --preset release --parallel $(JOBS) --target sprat_cli _core convert_test
	$(ORACLE_ENV)/bin/python -m pytest -q tests/oracles

sweep: build oracle-env ## Check 50,000 random models against ONNX Runtime and PyTorch; SWEEP=--help shows the options
	$(ORACLE_ENV)/bin/python -m tools.differential onnx --count 35000 --jobs $(JOBS) $(SWEEP)
	$(ORACLE_ENV)/bin/python -m tools.differential torchscript --count 15000 --jobs $(JOBS) $(SWEEP)

race: configure-tests oracle-env ## Race the other runtimes; RACE=--help shows the options
	cmake --build --preset release --parallel $(JOBS) --target _core
	$(ORACLE_ENV)/bin/python -m tools.race $(RACE)
	$(if $(RACE),,$(ORACLE_ENV)/bin/python -m tools.race.tflite)
	$(if $(RACE),,SKBUILD_CMAKE_DEFINE="CMAKE_PROJECT_INCLUDE=$(CURDIR)/tools/race/llama_cpp.cmake" \
	  $(ORACLE_ENV)/bin/python -m pip install --quiet -r tools/requirements-llama-cpp.txt)
	$(if $(RACE),,$(ORACLE_ENV)/bin/python -m tools.race.language)
	$(if $(RACE),,PYTHONPATH=build/release/python $(ORACLE_ENV)/bin/python -m tools.race.chat)

race-drop-in: configure-tests oracle-env ## Time RapidOCR and Silero VAD on ONNX Runtime and on sprat.onnxruntime
	cmake --build --preset release --parallel $(JOBS) --target _core
	$(ORACLE_ENV)/bin/python -m tools.drop_in

bench: configure-tests ## Time each kernel, the threads and scaling; BENCH=kernels, threads or scaling picks one
	cmake --build --preset release --parallel $(JOBS) --target engine_bench
	build/release/engine_bench $(BENCH)

bench-limits: build dev-env ## Time the refusal of greedy files, and loading against the size of the graph
	$(DEV_ENV)/bin/python -m tools.limits

check-libcxx: java-tools configure-tests ## Compile the Android library's code against libc++
	@tools/setup.sh clang
	cmake --build --preset release --parallel $(JOBS) --target sprat
	$(DEV_ENV)/bin/python -m tools.libcxx

bench-bindings: java-tools configure-tests ## Time a call from Python and from Java
	cmake --build --preset release --parallel $(JOBS) --target _core sprat_jni
	$(DEV_ENV)/bin/python -m tools.bench_bindings

build-arm64: configure-arm64 ## Build build/arm64/sprat, a static program for Android's shell and arm64 Linux
	cmake --build --preset arm64 --parallel $(JOBS) --target sprat_cli sprat_shared

test-arm64: build dev-env ## Test that build on three emulated cores
	@tools/setup.sh java
	@$(MAKE) --no-print-directory build-arm64 CMAKE_FLAGS="$(CMAKE_FLAGS) -DSPRAT_BUILD_TESTS=ON -DSPRAT_BUILD_JAVA=ON"
	cmake --build --preset arm64 --parallel $(JOBS) --target kernel_tests random_graphs_test sprat_jni
	$(DEV_ENV)/bin/python -m pytest -q tests/arm64

race-arm64: build-arm64 oracle-env ## Count its instructions beside ExecuTorch's, and model its inner loops
	@tools/setup.sh pipelines
	$(ORACLE_ENV)/bin/python -m tools.arm64.race $(RACE)
	$(ORACLE_ENV)/bin/python -m tools.arm64.pipelines

firmware: build ## Build the example firmware, and run it on an emulated Cortex-M55 and Cortex-M4
	@tools/setup.sh firmware
	@set -e; for core in cortex-m55 cortex-m4; do \
	  cmake -S examples/firmware -B build/firmware/$$core -G Ninja -DCORE=$$core -DSPRAT=$(CURDIR)/$(SPRAT); \
	  cmake --build build/firmware/$$core --target run; \
	done

lint: java-tools configure-tests configure-arm64 dev-env zig-env lint-web ## Check formatting, and run clang-tidy, ruff, mypy and ESLint
	@tools/setup.sh lint firmware
	@echo clang-format-19; clang-format-19 --dry-run --Werror $(SOURCES)
	$(DEV_ENV)/bin/ruff format --check
	$(DEV_ENV)/bin/ruff check
	$(DEV_ENV)/bin/mypy
	cmake --build --preset release --parallel $(JOBS) --target sprat
	$(DEV_ENV)/bin/python -m tools.tidy --jobs $(JOBS)

format: dev-env node-env ## Format all C++, Python and TypeScript
	@tools/setup.sh lint
	@clang-format-19 -i $(SOURCES)
	$(DEV_ENV)/bin/ruff format
	npm run --prefix $(JAVASCRIPT) --silent format

build-profile: ## Build build/profile/sprat, for perf and simpleperf
	@tools/setup.sh build
	@cmake --preset profile --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset profile --parallel $(JOBS) --target sprat_cli

build-profile-arm64: ## Build build/profile-arm64/sprat, the same for arm64
	@tools/setup.sh build arm64 && tools/arm64_libraries.sh build/env/arm64
	@cmake --preset profile-arm64 --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset profile-arm64 --parallel $(JOBS) --target sprat_cli

examples: oracle-env ## Train and export examples/ again
	$(ORACLE_ENV)/bin/python -m examples.export

clean: ## Remove the builds, but keep the Python environments and the exported models
	rm -rf build/arm64 build/profile-arm64 build/firmware build/release build/profile build/fuzz \
	  build/sanitize build/sanitize-threads build/armv7 build/windows build/macos build/newest build/dist* build/android* \
	  build/wasm build/web build/page

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-20s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

# Java is built where its tools are. pytest names each test that it skips without them.
configure-tests: dev-env
	@tools/setup.sh build test
	@cmake --preset release --log-level=WARNING -DSPRAT_BUILD_TESTS=ON -DSPRAT_BUILD_PYTHON=ON \
	  -DSPRAT_BUILD_JAVA=$$(javac -version >/dev/null 2>&1 && command -v mvn >/dev/null && echo ON || echo OFF) \
	  -DPython_EXECUTABLE=$(abspath $(DEV_ENV))/bin/python $(CMAKE_FLAGS) >/dev/null

configure-arm64:
	@tools/setup.sh build arm64 && tools/arm64_libraries.sh build/env/arm64
	@cmake --preset arm64 --log-level=WARNING $(CMAKE_FLAGS) >/dev/null

java-tools:
	@tools/setup.sh java

dev-env:
ifeq ($(origin DEV_ENV),file)
	@tools/python_env.sh $(DEV_ENV) tools/requirements-dev.txt
endif

oracle-env:
ifeq ($(origin ORACLE_ENV),file)
	@tools/python_env.sh $(ORACLE_ENV) tools/requirements-oracle.txt
endif

include tools/platforms.mk
include tools/web/web.mk

.NOTPARALLEL:
