# shellcheck shell=bash
# Sourced by the scripts that make packages or build for arm64. Like scripts/prepare.sh, it talks on stderr only.

# shellcheck source=scripts/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/prepare.sh"
packaging_tools=$root/build/packaging-tools

prepare_packaging() {
  [[ $(uname -m) == x86_64 ]] || { say "error: packages are built on x86-64, for arm64 too." && exit 3; }
  use_conda && make_environment "$root/packaging/environment.yml" "$packaging_tools" "$root"/build/{package,arm64} && return
  say "error: packages are built with micromamba or conda, and neither works here."
  exit 3
}

# unpack_for_arm64 FOLDER APT_COMMAND... unpacks Debian's arm64 packages. apt works on lists of its own, so this needs no
# root and leaves the machine's architectures as they are.
unpack_for_arm64() (
  set -e
  [[ -d $1 ]] && return
  say "Unpacking Debian's arm64 packages into $1"
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT
  cd "$work"
  mkdir -p lists/partial partial
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work"
    -o "Dir::Cache::Archives=$work" -o Dir::State::status=/dev/null -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update >&2
  "${apt[@]}" "${@:2}" >&2
  for package in *.deb; do dpkg-deb -x "$package" files; done
  mv files "$1"
)

prepare_arm64() {
  # A later release's static libraries need more than glibc 2.28 has, and Ubuntu keeps arm64 on other servers.
  grep -qx VERSION_CODENAME=bookworm /etc/os-release || { say "error: the arm64 build takes its libraries from Debian 12, and has to run there." && exit 3; }
  install_packages protobuf-compiler
  unpack_for_arm64 "$root/build/arm64-libraries" download lib{cli11,fmt,protobuf,dw,elf}-dev libfmt9 nlohmann-json3-dev zlib1g-dev catch2
}
