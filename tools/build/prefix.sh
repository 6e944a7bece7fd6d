# shellcheck shell=bash
# Installs pinned packages into a prefix in the user's cache directory. Sourced, not run.

ingot_cache=${XDG_CACHE_HOME:-$HOME/.cache}/ingot
micromamba_release=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0

# Prints the path of a conda client: one from PATH, else micromamba from its makers' releases.
conda_client() {
  type -P micromamba || type -P mamba || type -P conda || download_micromamba
}

# download URL FILE. A desktop install of Debian or Ubuntu has wget, but no curl.
download() {
  if type -P curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$2" "$1"
  elif type -P wget >/dev/null; then
    wget --no-verbose --output-document="$2" "$1"
  else
    echo "Neither curl nor wget is installed. Run: sudo apt-get install curl ca-certificates" >&2
    return 1
  fi
}

download_micromamba() {
  local client=$ingot_cache/micromamba
  local url=${INGOT_MICROMAMBA_URL:-$micromamba_release/micromamba-linux-64}
  if [[ ! -x $client ]]; then
    # A proxy may answer with a page of its own, so keep the file only if it runs.
    if ! { download "$url" "$client.partial" && chmod +x "$client.partial" &&
      "$client.partial" --version >/dev/null; }; then
      rm -f "$client.partial"
      echo "Cannot get micromamba from $url." \
        "Put micromamba, mamba or conda on PATH, or set INGOT_MICROMAMBA_URL to a mirror." >&2
      return 1
    fi
    mv "$client.partial" "$client"
  fi
  echo "$client"
}

# Unpacks Debian packages into a prefix. apt's lists go to a private folder, so no root is needed.
unpack_debian_packages() {
  local prefix=$1 scratch=$1/apt package
  shift
  mkdir -p "$scratch/lists/partial" "$scratch/cache/archives/partial"
  local apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache"
    -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  (cd "$scratch" && "${apt[@]}" download "$@")
  for package in "$scratch"/*.deb; do dpkg -x "$package" "$prefix"; done
  rm -rf "$scratch"
}

# ensure_prefix NAME "CONDA-FORGE SPECS" ["DEBIAN PACKAGES"]
# Prints the prefix's path, which holds a hash of the lists: changing a pin makes a new prefix.
ensure_prefix() (
  set -euf
  shopt -s inherit_errexit
  # shellcheck disable=SC2206  # The lists are split on white space, with globbing off.
  local conda=($2) debian=(${3-}) prefix client
  set +f
  prefix=$ingot_cache/$1-$(echo "${conda[*]} ${debian[*]}" | sha256sum | cut -c1-12)
  if [[ ! -e $prefix/.complete ]]; then
    mkdir -p "$ingot_cache"
    exec 9>"$ingot_cache/install.lock"
    flock 9
  fi
  if [[ ! -e $prefix/.complete ]]; then
    echo "Installing the $1 tools into $prefix. This happens once." >&2
    rm -rf "$prefix"
    client=$(conda_client)
    MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$ingot_cache/mamba} "$client" create --yes --quiet \
      --prefix "$prefix" --override-channels --channel conda-forge "${conda[@]}" >&2 ||
      { echo "Cannot install ${conda[*]} from conda-forge." >&2 && exit 1; }
    if ((${#debian[@]})); then unpack_debian_packages "$prefix" "${debian[@]}" >&2; fi
    touch "$prefix/.complete"
  fi
  echo "$prefix"
)
