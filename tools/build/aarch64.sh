#!/usr/bin/env bash
# Installs what a cross-build for aarch64 Linux needs, and prints where it is.
#
#   tools/build/aarch64.sh compiler     the prefix of GCC and binutils, with glibc 2.28
#   tools/build/aarch64.sh libraries    the prefix of Arm's shared libraries, and GoogleTest's source
#   tools/build/aarch64.sh emulator     a command that runs the program after it; QEMU_CPU picks the processor
set -euo pipefail
shopt -s inherit_errexit

# shellcheck source=tools/build/prefix.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/prefix.sh"

compiler() { ensure_prefix aarch64-compiler "gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.28"; }

# The pins are those of bazelw, since token ids depend on the Unicode tables of the first two.
libraries() {
  CONDA_SUBDIR=linux-aarch64 CONDA_OVERRIDE_GLIBC=2.28 ensure_prefix aarch64-libraries \
    "pcre2=10.47 libutf8proc=2.11 libedit=3.1 openssl=3" googletest
}

emulator() {
  local qemu target
  qemu=$(ensure_prefix qemu jq=1 qemu-user-static)/usr/bin/qemu-aarch64-static
  target=$(compiler)/aarch64-conda-linux-gnu
  echo "$qemu -L $target/sysroot"
}

case ${1-} in
  compiler | libraries | emulator) "$1" ;;
  *) sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}" >&2 && exit 2 ;;
esac
