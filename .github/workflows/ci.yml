name: CI
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    steps:
      - run: apt-get update && apt-get install -y git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD" && .ci/run

  package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: PATH=$PATH:$CONDA/bin scripts/package
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            build/package/*.deb
            build/package/*.tar.gz
