# shellcheck shell=bash
# Installs the programs that the checks, the real-program suite and the benchmark drive. Source it; it needs Debian or Ubuntu.

tools=${IMGCOMPAT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/imgcompat-tools}
export PATH="$PATH:/usr/sbin:$tools/conda/bin:$tools/conda/lib/dotnet:$tools/python/bin"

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

# from_later_debian RELEASE PACKAGE FOLDER unpacks a package of that release into FOLDER, without installing it. The
# containerd and dockerd of trixie and forky run on Debian 12 as they are. An apt of its own keeps that release out of the
# machine's lists.
from_later_debian() {
  local release=$1 package=$2 folder=$3 apt=$tools/debian-$1 archive options
  [ -d "$folder" ] && return
  # shellcheck disable=SC2016
  archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
  mkdir -p "$apt/lists/partial" "$apt/parts"
  touch "$apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $release main" >"$apt/sources.list"
  options=(-qq -o "Dir::Etc::sourcelist=$apt/sources.list" -o "Dir::Etc::sourceparts=$apt/parts"
    -o "Dir::State::lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt"
    -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update
  (cd "$apt" && apt-get "${options[@]}" download "$package")
  dpkg-deb --extract "$apt/${package}_"*.deb "$folder.partial"
  rm "$apt/${package}_"*.deb
  mv "$folder.partial" "$folder"
}

containerd_2() {
  from_later_debian forky containerd "$tools/debian-containerd-2"
}
