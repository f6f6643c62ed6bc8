name: wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [CMakeLists.txt, pyproject.toml, "native/**", ".github/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx run cibuildwheel --output-dir wheels
        env:
          CIBW_BUILD: cp31[1-4]-manylinux_*
          CIBW_ARCHS: native
          CIBW_TEST_EXTRAS: desktop
          CIBW_TEST_COMMAND: fieldswarm simulate lab
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ runner.arch }}
          path: wheels/*.whl
