# shellcheck shell=bash
# Sourced by the other scripts: sets $root, and installs what a build needs. It talks on stderr only.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_packages=(g++ cmake ninja-build libcli11-dev nlohmann-json3-dev libfmt-dev zlib1g-dev libprotobuf-dev
  protobuf-compiler libdw-dev catch2)

say() { printf '%s\n' "$*" >&2; }

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# With a terminal, sudo may ask for a password.
can_use_apt() {
  command -v apt-get >/dev/null || return
  [[ $EUID -eq 0 ]] || sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }
}

missing_packages() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || echo "$package"
  done
}

install_packages() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  [[ ${#missing[@]} -gt 0 ]] || return 0
  can_use_apt || return
  say "Installing with apt: ${missing[*]}"
  {
    flock 9 # CI's stages run side by side, and apt allows one at a time
    as_root apt-get update -qq >&2 &&
      as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  } 9<"$root/scripts/prepare.sh"
}

nvcc_is_usable() { nvcc --version 2>/dev/null | grep -E 'release (1[2-9]|[2-9][0-9])\.' >/dev/null; }

# A distribution's own nvcc is often too old, and stands before a newer one in the PATH.
find_toolkit() {
  local folder
  for folder in "${CUDA_HOME:-/usr/local/cuda}" /usr/local/cuda /opt/cuda; do
    if ! nvcc_is_usable && [[ -x $folder/bin/nvcc ]]; then PATH=$folder/bin:$PATH; fi
  done
  nvcc_is_usable
}

# What a build still lacks, one thing on a line.
missing_for_build() {
  local program header
  find_toolkit || echo "the CUDA Toolkit 12 or 13 (nvcc)"
  for program in c++ ninja protoc; do command -v $program >/dev/null || echo $program; done
  local version
  version=$(cmake --version 2>/dev/null | grep -oE '[0-9]+\.[0-9]+' | head -n 1) || true
  printf '3.25\n%s\n' "${version:-0}" | sort -CV || echo "cmake 3.25 or later"
  for header in CLI/CLI.hpp nlohmann/json.hpp fmt/format.h zlib.h google/protobuf elfutils/libdw.h catch2; do
    [[ -e /usr/include/$header || -e /usr/local/include/$header ]] || echo "the headers of ${header%%/*}"
  done
}

find_conda() {
  command -v micromamba || command -v mamba || command -v conda
}

# make_environment FILE PREFIX [FOLDER...] makes a conda environment. The folders hold an older one's objects.
make_environment() {
  local conda
  conda=$(find_conda) || return
  cmp -s "$1" "$2/environment.yml" && return
  say "Installing the packages of ${1#"$root/"} from conda-forge into $2"
  [[ ! -d $2 ]] || rm -rf "${@:2}"
  if [[ $conda == */conda ]]; then
    "$conda" env create -q -p "$2" -f "$1" >&2 || return
  else
    "$conda" create -y -q -p "$2" -f "$1" >&2 || return
  fi
  cp "$1" "$2/"
}

# Has `in_toolchain` run in the environment of environment.yml.
use_conda() {
  local prefix=$root/build/conda
  make_environment "$root/environment.yml" "$prefix" "$root"/build/{release,package} || return
  toolchain=(env "PATH=$prefix/bin:$PATH" "CXX=$prefix/bin/g++" "CMAKE_PREFIX_PATH=$prefix:$prefix/targets/$(uname -m)-linux"
    "CUDAToolkit_ROOT=$prefix/targets/$(uname -m)-linux" "NVCC_CCBIN=$prefix/bin/g++")
}

toolchain=()
in_toolchain() { "${toolchain[@]}" "$@"; }

prepare_build() {
  [[ -n $(missing_for_build) ]] || return 0
  if find_toolkit && install_packages "${build_packages[@]}" && [[ -z $(missing_for_build) ]]; then return; fi
  use_conda && return
  say "error: gpuinfo cannot be built here. Missing:"
  missing_for_build | sed 's/^/  /' >&2
  say "Install those, or install micromamba or conda, with which this script needs neither root nor a toolkit."
  exit 3
}

# configure PRESET [CMAKE_OPTION...]
configure() { in_toolchain cmake -S "$root" --preset "$@" >/dev/null; }

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  [[ -f $root/build/$preset/build.ninja ]] || configure "$preset" || return
  in_toolchain cmake --build "$root/build/$preset" -j "$(nproc)" --target "${@:-all}" |
    sed -u -e '/no work to do/d' -e '/Re-checking glob/d' >&2
}
