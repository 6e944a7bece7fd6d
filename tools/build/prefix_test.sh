#!/usr/bin/env bash
# Tests prefix.sh with a stand-in for micromamba, which a loopback server hands out.
set -euo pipefail

library=$PWD/tools/build/prefix.sh
served=$TEST_TMPDIR/served
mkdir -p "$served"

# The stand-in records its arguments, and fails on a package named "missing".
cat >"$served/micromamba" <<'END'
#!/bin/sh
[ "$1" = --version ] && exit 0
echo "$*" >>"$HOME/calls"
case $* in *missing*) exit 1 ;; esac
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2"
END
echo "<html>Sign in to this network</html>" >"$served/page"

exec {address_pipe}< <(exec tools/build/serve_folder "$served")
server=$!
trap 'kill "$server"' EXIT
read -r address <&"$address_pipe"

# Starts a machine with an empty home and, beside the base system, only the programs named.
new_machine() {
  local program
  home=$(mktemp -d -p "$TEST_TMPDIR")
  url=$address/micromamba
  mkdir "$home/bin"
  for program in chmod cut flock mkdir mv rm sha256sum touch "$@"; do
    ln -s "$(type -P "$program")" "$home/bin"
  done
}

put_client_on_path() { install "$served/micromamba" "$home/bin/$1"; }

# Runs ensure_prefix on that machine, in a command substitution as bazelw does.
ensure() {
  # shellcheck disable=SC2016  # The inner shell expands these.
  env -i HOME="$home" PATH="$home/bin" INGOT_MICROMAMBA_URL="$url" "$BASH" --norc -euc \
    'source "$0"; prefix=$(ensure_prefix demo "$1"); echo "$prefix"' "$library" "$1"
}

expect() { "$@" || { echo "line ${BASH_LINENO[0]}: expected $*" >&2 && exit 1; }; }

# expect_failure SPECS TEXT
expect_failure() {
  local status=0
  ensure "$1" 2>"$home/errors" || status=$?
  expect test "$status" -ne 0
  expect grep -qF "$2" "$home/errors"
}

test_installs_once_and_again_when_a_pin_changes() {
  new_machine
  put_client_on_path conda
  local first
  first=$(ensure "a=1 b=2*")
  expect test -e "$first/.complete"
  expect grep -qF -- "--override-channels --channel conda-forge a=1 b=2*" "$home/calls"
  expect test "$(ensure $'a=1\n  b=2*')" = "$first"
  expect test "$(wc -l <"$home/calls")" -eq 1
  expect test "$(ensure "a=1 b=3")" != "$first"
  expect test "$(wc -l <"$home/calls")" -eq 2
}

test_tries_again_after_a_failed_install() {
  new_machine
  put_client_on_path micromamba
  expect_failure missing Installing
  expect_failure missing Installing
  expect test "$(wc -l <"$home/calls")" -eq 2
}

test_installs_once_when_called_twice_at_a_time() {
  new_machine
  put_client_on_path mamba
  ensure a=1 >"$home/first" &
  ensure a=1 >"$home/second"
  wait $!
  expect cmp "$home/first" "$home/second"
  expect test "$(wc -l <"$home/calls")" -eq 1
}

test_says_what_to_install_without_a_downloader() {
  new_machine
  expect_failure a=1 "apt-get install curl"
}

test_downloads_micromamba_once() {
  new_machine "$1"
  expect test -e "$(ensure a=1)/.complete"
  expect cmp "$served/micromamba" "$home/.cache/ingot/micromamba"
  url=$address/absent
  expect test -e "$(ensure a=2)/.complete"
}

test_keeps_no_bad_download() {
  local name
  for name in absent page; do
    new_machine "$1"
    url=$address/$name
    expect_failure a=1 "Cannot get micromamba from $url"
    expect test -z "$(find "$home/.cache" -name 'micromamba*')"
  done
}

test_installs_once_and_again_when_a_pin_changes
test_tries_again_after_a_failed_install
test_installs_once_when_called_twice_at_a_time
test_says_what_to_install_without_a_downloader
for downloader in curl wget; do
  if type -P "$downloader"; then
    test_downloads_micromamba_once "$downloader"
    test_keeps_no_bad_download "$downloader"
  fi
done
