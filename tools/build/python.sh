#!/usr/bin/env bash
# Installs what comes by way of Python, and prints its folder. The library itself never runs Python.
#
#   tools/build/python.sh prefix [VERSION]    Python's headers, pip and nanobind
#   tools/build/python.sh xgrammar            xgrammar's source, which only its source package has
set -euo pipefail
shopt -s inherit_errexit

# shellcheck source=tools/build/prefix.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/prefix.sh"

python_prefix() { ensure_prefix python "python=${1:-3.11} pip nanobind=2.12"; }

xgrammar_source() {
  local version=0.2.9 hash=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90
  local folder=$ingot_cache/xgrammar-$version prefix scratch
  if [[ ! -d $folder ]]; then
    prefix=$(python_prefix)
    scratch=$(mktemp -d "$ingot_cache/xgrammar.XXXXXX")
    echo "xgrammar==$version --hash=sha256:$hash" >"$scratch/requirements.txt"
    "$prefix/bin/python" -m pip download --quiet --no-deps --no-binary xgrammar \
      --requirement "$scratch/requirements.txt" --dest "$scratch" >&2
    tar -x -f "$scratch/xgrammar-$version.tar.gz" -C "$scratch"
    # Another build may have finished first.
    mv -T "$scratch/xgrammar-$version" "$folder" 2>/dev/null || [[ -d $folder ]]
    rm -rf "$scratch"
  fi
  echo "$folder"
}

case ${1-} in
  prefix) python_prefix "${2-}" ;;
  xgrammar) xgrammar_source ;;
  *) sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}" >&2 && exit 2 ;;
esac
