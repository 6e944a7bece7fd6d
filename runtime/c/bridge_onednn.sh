#!/usr/bin/env bash
# oneDNN asks for one function that libstdc++ gained in GCC 14. A host has loaded its own libstdc++ by
# then, so this makes a copy of oneDNN that asks a small library instead. That one has the function,
# and passes on all the rest.
#
#   bridge_onednn.sh COMPILER PATCHELF ONEDNN SOURCE FOLDER
set -euo pipefail

compiler=$1 patchelf=$2 onednn=$3 source=$4 folder=$5
bridge=libingot-cxx.so
versions=$(mktemp)
trap 'rm -f "$versions"' EXIT

"$("$compiler" -print-prog-name=objdump)" -T "$onednn" | grep -oE '(GLIBCXX|CXXABI)_[0-9.]+' | sort -u |
  sed 's/$/ {};/; s/^\(CXXABI_1.3.15\) .*/\1 { __cxa_call_terminate; };/' >"$versions"
"$compiler" -shared -fPIC -O2 "$source" -lstdc++ -Wl,-soname,$bridge -Wl,--version-script="$versions" \
  -o "$folder/$bridge"
"$patchelf" --remove-rpath "$folder/$bridge"
install -m 755 "$onednn" "$folder/libdnnl.so.3"
"$patchelf" --replace-needed libstdc++.so.6 $bridge "$folder/libdnnl.so.3"
