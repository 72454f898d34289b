name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [.github/**, cmake/**, environments/**, python/**, scripts/**, CMakeLists.txt, pyproject.toml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: Build on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: &platforms
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, windows-11-arm, macos-26, macos-26-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      MACOSX_DEPLOYMENT_TARGET: "14.0"
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/toolchain
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  # On a fresh machine, so that a library that the wheel lacks cannot be found elsewhere.
  use:
    name: Use on ${{ matrix.runner }}
    needs: build
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix: *platforms
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v8
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
      - run: python -m pip install dist/*.whl
        shell: bash
      - run: python examples/python/chat.py HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
      - run: inferrel embed sentence-transformers/all-MiniLM-L6-v2 --text "Crème brûlée" -o vectors.npy
