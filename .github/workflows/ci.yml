name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: ubuntu-24.04, backend: opencl} # on PoCL, which scripts/test installs
          - {system: macos-15, backend: metal} # on the runner's virtual GPU
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # a test builds the examples of earlier releases

      - name: Install micromamba, with which the tests get the real ONNX Runtime
        if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      # The script installs what it needs, with apt-get or Homebrew.
      - name: Build and test
        run: scripts/test

      - name: Qualify backend ${{ matrix.backend }}
        if: ${{ !cancelled() }}
        run: scripts/qualify-gpu --quick --miai build/test/miai --backend ${{ matrix.backend }}

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: qualify-${{ matrix.backend }}
          path: miai-qualify.json

  cuda:
    name: Backend cuda on its emulator
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build and test
        run: scripts/test --cuda

  arm:
    name: 64-bit Arm under emulation
    runs-on: ubuntu-24.04
    container: debian:12 # Ubuntu keeps its arm64 packages in another archive
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Cross-build and test
        run: scripts/cross-arm

  distcheck:
    name: The release archive
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build, test, install and uninstall it
        run: scripts/distcheck

  packages:
    name: Debian packages
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build, install and use them
        run: scripts/test-packages

  python:
    name: The Python package
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Test it in the tree and as a wheel
        run: scripts/test-python

      - name: Run published programs under miai exec
        run: scripts/test-applications

  fuzz:
    name: The fuzzers' short pass
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build and run them
        run: scripts/fuzz
