# What scripts/package needs beside ../environment.yml: the cross compiler with an old glibc, and the wheels' tools.
name: gpuinfo-packaging
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_impl_linux-aarch64=14
  - sysroot_linux-aarch64=2.28
  - python=3.12
  - pip
  - pip:
      - scikit-build-core
      - auditwheel>=6.4  # the first that judges a wheel of another architecture
      - wheel
