# NEVER RUN. `make check-workflow` checks this file with actionlint, but no runner has executed it.
name: Platforms (never run)

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run

  dist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: build/dist

  windows:
    needs: dist
    runs-on: windows-2022
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: 7z x sprat-*-windows-x64.zip
      - name: Check against ExecuTorch's outputs, and run the demo
        run: |
          sprat=$(echo sprat-*-windows-x64/bin/sprat.exe)
          for name in layers_int8 blocks_int8 blocks_fp32 encoder; do "$sprat" run "tests/import/data/$name.bpte"; done
          "$sprat" compare examples/mobilenet_v2_fp32.pte examples/mobilenet_v2_int8.pte -i examples/images

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: brew install ninja
      - run: make demo CMAKE_FLAGS=-DSPRAT_BUILD_TESTS=ON
      - run: cmake --build --preset release --target unit_tests
      - run: ctest --preset release

  android:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - uses: mamba-org/setup-micromamba@v2
      - run: tools/setup.sh build
      - run: make android
      - uses: actions/upload-artifact@v4
        with:
          name: android
          path: |
            build/android/sprat/outputs/aar/*.aar
            build/android/app/outputs/apk/**/*.apk
