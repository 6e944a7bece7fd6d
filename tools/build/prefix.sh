# shellcheck shell=bash
# Installs pinned packages into a prefix in the user's cache directory. Sourced by bazelw.

ingot_cache=${XDG_CACHE_HOME:-$HOME/.cache}/ingot
micromamba_release=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0

# Prints the path of a conda client: one from PATH, else micromamba from its makers' releases.
conda_client() {
  type -P micromamba || type -P mamba || type -P conda || download_micromamba
}

download_micromamba() {
  local client=$ingot_cache/micromamba
  if [[ ! -x $client ]]; then
    curl --fail --silent --show-error --location --output "$client.partial" \
      "${INGOT_MICROMAMBA_URL:-$micromamba_release/micromamba-linux-64}"
    chmod +x "$client.partial"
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
      --prefix "$prefix" --override-channels --channel conda-forge "${conda[@]}" >&2
    if ((${#debian[@]})); then unpack_debian_packages "$prefix" "${debian[@]}" >&2; fi
    touch "$prefix/.complete"
  fi
  echo "$prefix"
)
