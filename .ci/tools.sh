# Installs the programs that the real-program suite and the benchmark drive. Source it; it needs Debian or Ubuntu.

tools=${IMGCOMPAT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/imgcompat-tools}
export PATH="$PATH:/usr/sbin:$tools/conda/bin:$tools/python/bin"

# Each argument is PROGRAM or PROGRAM=PACKAGE. Prints the packages of the programs that are not on PATH.
missing() {
  for wanted in "$@"; do
    command -v "${wanted%%=*}" >/dev/null || echo "${wanted#*=}"
  done | sort -u
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo env "PATH=$PATH" "$@"; fi
}

from_debian() {
  local packages
  mapfile -t packages < <(missing "$@")
  [ ${#packages[@]} = 0 ] && return
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

conda_forge() {
  local prefix=$1 action=create
  shift
  command -v micromamba >/dev/null || { echo "micromamba is needed to install: $*" >&2; return 1; }
  [ -d "$prefix/conda-meta" ] && action=install
  micromamba "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

from_conda_forge() {
  local packages
  mapfile -t packages < <(missing "$@")
  [ ${#packages[@]} = 0 ] || conda_forge "$tools/conda" "${packages[@]}"
}

from_pypi() {
  local packages
  mapfile -t packages < <(missing "$@")
  [ ${#packages[@]} = 0 ] && return
  python3 -m venv "$tools/python"
  "$tools/python/bin/pip" install --quiet "${packages[@]}"
}
