name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  OMP_NUM_THREADS: "1"
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  everything:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make test

  docs:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make docs
      - uses: actions/upload-artifact@v4
        with:
          name: docs
          path: build/docs/html

  reference:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make build/native.npz
      - uses: actions/upload-artifact@v4
        with:
          name: reference
          path: build/native.npz

  platforms:
    needs: reference
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/download-artifact@v4
        with:
          name: reference
          path: build
      - run: python -m pip install --editable ".[cluster]" --group test
      - run: python -m pytest --quick --agree-with build/native.npz tests
