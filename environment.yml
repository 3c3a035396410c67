# All that builds and tests gpuinfo. CUDA 12.9 and an old glibc make a binary that serves older drivers, cards and systems.
name: gpuinfo
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-nvrtc
  - gxx=12  # the oldest that is supported, so that any supported libstdc++ links with the packaged library
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - cli11
  - nlohmann_json
  - fmt
  - zlib
  - libprotobuf=3.11  # the last with a static library; later ones need Abseil, which has none
  - elfutils=0.188  # later ones need zstd too
  - catch2
