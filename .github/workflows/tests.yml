name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  everything:
    name: Linters and all tests
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/toolchain
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends ffmpeg
      - run: scripts/lint
      - run: scripts/test
      - run: scripts/sanitize

  platform:
    name: Unit tests on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, windows-2025, windows-11-arm, macos-26, macos-26-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/toolchain
      - run: cmake -S . -B build -DINFERREL_TESTS=ON
      - run: cmake --build build --parallel 3
      - run: ctest --test-dir build --output-on-failure --no-tests=error --parallel 3
      - run: ./build/inferrel run HuggingFaceTB/SmolLM2-135M-Instruct -p "Why is the sky blue?" -n 32
