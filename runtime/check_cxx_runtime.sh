#!/usr/bin/env bash
# check_cxx_runtime.sh NM LIBRARY...: fails if one needs a newer libstdc++ than GCC 12's.
set -euo pipefail

needed=$("$1" --dynamic --undefined-only "${@:2}")
# The libstdc++ of GCC 12 ends at these two versions.
if grep -E '@(GLIBCXX_3\.4\.(3[1-9]|[4-9][0-9])|CXXABI_1\.3\.(1[4-9]|[2-9][0-9]))$' <<<"$needed"; then
  echo "The libraries need a newer libstdc++ than GCC 12's" >&2 && exit 1
fi
