#!/usr/bin/env bash
# What the libraries show to a host, and what they ask of it.
set -euo pipefail

# The compiler's own binutils, since the machine may have none.
PATH=$(dirname "$("$1" -print-prog-name=nm)"):$PATH

declared=$(grep -o 'ingot_[a-z_]*(' runtime/c/ingot.h | tr -d '(' | sort -u)
for library in runtime/libingot{,_cuda,_lean}.so; do
  diff <(echo "$declared") <(nm --dynamic --defined-only --format=just-symbols "$library" | sort)
  needed=$(readelf --dynamic "$library" | grep -o '\[lib.*\.so.*\]')
  if grep -Ev '^\[lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|dnnl|pcre2-8|utf8proc|ingot.*)\.so' <<<"$needed"; then
    echo "$library needs more than it should" >&2 && exit 1
  fi
done
for archive in runtime/libingot{,_lean}.a; do
  diff <(echo "$declared") <(nm --extern-only --defined-only --format=just-symbols "$archive" | grep -v ':$\|^$' | sort)
  if nm --demangle "$archive" | grep -E 'ingot::(qat|ptq|ops)::|Training|protobuf|curl_|MPI_|GOMP_'; then exit 1; fi
done
# The JSON library compares with a C string in a noexcept function that allocates. Compare with Json("...").
if nm --demangle runtime/libingot_lean.a | grep 'basic_json.*operator==<char'; then exit 1; fi
if nm runtime/libingot_lean.a | grep dnnl_; then exit 1; fi
runtime/check_cxx_runtime.sh nm runtime/libingot{,_cuda,_lean}.so
