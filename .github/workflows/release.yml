name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:  # builds the packages, and makes no release

jobs:
  package:
    runs-on: ubuntu-24.04
    container: debian:12  # the arm64 build takes its libraries from this release
    steps:
      - run: apt-get update && apt-get install -y git bzip2 ca-certificates
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD" && scripts/package
      - name: Check that the tag is the source's version
        if: github.ref_type == 'tag'
        run: test "$(build/package/x86_64/gpuinfo --version | cut -d ' ' -f 2)" = "${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          if-no-files-found: error
          path: |
            build/package/*.whl
            build/package/*.deb
            build/package/*.tar.gz

  try:
    needs: package
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: python3 -m venv venv && venv/bin/pip install --no-index --find-links . gpuinfo-cli
      - run: venv/bin/gpuinfo run -- venv/bin/python -c 'assert "libgpuinfo-tracer" in open("/proc/self/maps").read()'

  draft:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: sha256sum -- * >../SHA256SUMS && gh release create "$GITHUB_REF_NAME" --draft --verify-tag ./* ../SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
