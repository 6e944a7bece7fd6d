# shellcheck shell=bash disable=SC2154
# Copies the licences of what a package ships. Sourced, not run, by a script that has set `prefix` to
# the build's prefix and `licences` to the folder to fill, and has jq on its PATH.

# copy_licence LIBRARY: that of the package that put it in the prefix.
copy_licence() {
  local file=${1#"$prefix"/} record name
  if [[ $file == usr/* ]]; then
    # Debian names a library's package after it and its version: libcsv.so.3 is in libcsv3.
    name=$(basename "${file%%.so*}")
    install -D -m 644 "$prefix/usr/share/doc/$name"[0-9]*/copyright "$licences/${name#lib}/copyright"
    # That file only names the LGPL, whose text must go along.
    if grep -q LGPL-2.1 "$licences/${name#lib}/copyright"; then
      install -m 644 /usr/share/common-licenses/LGPL-2.1 "$licences/${name#lib}"
    fi
  else
    record=$(grep -lF "\"$file\"" "$prefix"/conda-meta/*.json | head -n 1)
    copy_package_licence "$record"
  fi
}

copy_package_licence() {
  local name unpacked
  name=$(jq -r .name "$1")
  unpacked=$(jq -r .extracted_package_dir "$1")
  mkdir -p "$licences/$name"
  jq -r '"\(.name) \(.version): \(.license)"' "$1" >"$licences/$name/NOTICE"
  if [[ ! -d $unpacked/info ]]; then
    echo "The package cache has lost the licence of $name. Remove $prefix, and run this again." >&2
    return 1
  fi
  if [[ -d $unpacked/info/licenses ]]; then cp -rf "$unpacked"/info/licenses/. "$licences/$name"; fi
}

# Those of what is compiled into the command and the libraries.
copy_compiled_licences() {
  local name xgrammar
  for name in cli11 cpp-httplib eigen indicators libhwy nlohmann_json; do
    copy_package_licence "$prefix/conda-meta/$name"-[0-9]*.json
  done
  xgrammar=$(tools/build/python.sh xgrammar)
  install -D -m 644 -t "$licences/xgrammar" "$xgrammar"/{LICENSE,NOTICE}
  install -D -m 644 -t "$licences/dlpack" "$xgrammar/3rdparty/dlpack/LICENSE"
  mkdir -p "$licences/picojson"
  sed '/\*\//q' "$xgrammar/3rdparty/picojson/picojson.h" >"$licences/picojson/LICENSE"
}
