# Other platforms, and what is shipped. These are too slow for .ci/run; docs/platforms.md says what each proves.

DIST ?= linux-x86_64 linux-arm64 windows-x64 web
GRADLE_VERSION := 8.11.1
NEWEST := $(CURDIR)/build/env/newest

.PHONY: build-armv7 test-armv7 build-windows test-windows build-macos test-macos dist test-dist test-pip test-newest \
        android test-android check-workflow cross-sources zig-env gradle-env

build-armv7: cross-sources ## Build build/armv7/sprat, a static program for 32-bit Arm
	@tools/setup.sh armv7
	@cmake --preset armv7 --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset armv7 --parallel $(JOBS) --target sprat_cli

test-armv7: build dev-env ## Test that build on an emulated Cortex-A7
	@$(MAKE) --no-print-directory build-armv7 CMAKE_FLAGS="$(CMAKE_FLAGS) -DSPRAT_BUILD_TESTS=ON"
	cmake --build --preset armv7 --parallel $(JOBS) --target kernel_tests random_graphs_test runtime_tests
	$(DEV_ENV)/bin/python -m pytest -q tests/platforms/test_armv7.py

build-windows: cross-sources zig-env ## Build build/windows/sprat.exe and its DLL
	@cmake --preset windows --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset windows --parallel $(JOBS) --target sprat_cli sprat_shared

test-windows: build dev-env ## Test that build under Wine
	@tools/setup.sh wine
	@$(MAKE) --no-print-directory build-windows CMAKE_FLAGS="$(CMAKE_FLAGS) -DSPRAT_BUILD_TESTS=ON"
	cmake --build --preset windows --parallel $(JOBS) --target runtime_tests
	$(DEV_ENV)/bin/python -m pytest -q tests/platforms/test_windows.py

build-macos: cross-sources zig-env ## Build build/macos/sprat and its library, for Apple silicon
	@cmake --preset macos --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset macos --parallel $(JOBS) --target sprat_cli sprat_shared

test-macos: build-macos dev-env ## Check the files of that build, which cannot run here
	@tools/setup.sh pipelines
	$(DEV_ENV)/bin/python -m pytest -q tests/platforms/test_macos.py

dist: cross-sources ## Put wheels, archives and the npm tarball into build/dist; DIST="..." picks some
	@tools/python_env.sh build/env/dist tools/requirements-dist.txt
	$(if $(filter linux-%,$(DIST)),@tools/conda_env.sh build/env/manylinux gxx_impl_linux-64=14.3 \
	  gxx_impl_linux-aarch64=14.3 sysroot_linux-64=2.17 sysroot_linux-aarch64=2.17)
	$(if $(filter windows-x64,$(DIST)),@$(MAKE) --no-print-directory build-windows)
	$(if $(filter-out web,$(DIST)),CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) CMAKE_ARGS="$(CMAKE_FLAGS)" \
	  build/env/dist/bin/python -m tools.dist $(filter-out web,$(DIST)))
	$(if $(filter web,$(DIST)),@$(MAKE) --no-print-directory web-dist)
	@ls build/dist

test-dist: build dist dev-env ## Install and run what `make dist` made, outside the checkout
	@tools/setup.sh arm64 wine
	DIST="$(DIST)" $(DEV_ENV)/bin/python -m pytest -q tests/platforms/test_dist.py

test-pip: dev-env ## Install the committed sources with pip, CMake 4 and none of the system's libraries
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(DEV_ENV)/bin/python -m pytest -q tests/platforms/test_pip.py

test-newest: ## Build with conda-forge's newest GCC, CMake and libraries, with warnings as errors, and test that
	@tools/setup.sh build
	@tools/conda_env.sh $(NEWEST) gxx_impl_linux-64 cmake ninja cli11 flatbuffers fmt gtest libutf8proc nlohmann_json \
	  pcre2 zlib
	$(NEWEST)/bin/cmake --preset newest -Werror=author --log-level=WARNING $(CMAKE_FLAGS)
	$(NEWEST)/bin/cmake --build --preset newest --parallel $(JOBS) --target sprat_cli sprat_shared import_test
	$(NEWEST)/bin/ctest --test-dir build/newest --output-on-failure -R import_test
	build/newest/sprat compare examples/mobilenet_v2_fp32.pte examples/mobilenet_v2_int8.pte -i examples/images --runs 10

android: gradle-env ## Build the AAR and the benchmark's APKs, with the SDK and NDK under ANDROID_HOME
	@test -d "$(ANDROID_HOME)" || { echo "Set ANDROID_HOME to Android's SDK. Without one, \`make test-android\`" \
	  "checks the Gradle build." >&2; exit 1; }
	build/env/gradle/bin/gradle -p android :sprat:assembleRelease :app:assembleBench
	@find build/android/*/outputs -name '*.aar' -o -name '*.apk'

test-android: gradle-env dev-env ## Build the same with stand-ins for the SDK and the NDK, and check the packages
	@tools/setup.sh android apk
	$(DEV_ENV)/bin/python -m tools.android
	$(DEV_ENV)/bin/python -m pytest -q tests/platforms/test_android_packages.py

check-workflow: ## Check the GitHub Actions workflow with actionlint
	@tools/conda_env.sh build/env/actionlint actionlint=1.7.12
	PATH="$(CURDIR)/build/env/actionlint/bin:$$PATH" actionlint .github/workflows/*.yml

cross-sources:
	@tools/setup.sh build && tools/library_sources.sh build/env/sources

zig-env:
	@tools/python_env.sh build/env/zig tools/requirements-zig.txt

gradle-env:
	@tools/setup.sh java
	@tools/conda_env.sh build/env/gradle --no-deps gradle=$(GRADLE_VERSION)
