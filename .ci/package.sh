#!/usr/bin/env bash
# Makes a release of what the release workflow has built.
#
#   package.sh BUILT RELEASE IMAGE VERSION
#
# BUILT holds the binaries' archives and an image-*.tar for each platform. The images are pushed as one index to
# IMAGE:VERSION. RELEASE gets the archives, the install scripts, a chart that names that image, and their checksums.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
built=$1 release=$2 image=$3 version=$4

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$release"
cp "$built"/imgcompat-*.tar.gz "$project"/deploy/ci/install.{sh,ps1} "$release"

cp -r "$project/deploy/helm/imgcompat" "$work/chart"
sed -i "/^image:/,/^[a-z]/s|^  repository: .*|  repository: $image|" "$work/chart/values.yaml"
helm package "$work/chart" --app-version "$version" --destination "$release"

(cd "$release" && sha256sum -- *) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$release"

# Installed as a user would, so that a release that cannot be installed goes no further.
sh "$release/install.sh" "file://$(realpath "$release")" "$work/bin"
checks=(--host "linux/amd64,linux/arm64,ltsc2019,ltsc2022,ltsc2025" --host-process --deep --strict)
"$work/bin/imgcompat" assemble "$built"/image-*.tar --to "$image:$version" "${checks[@]}"
"$work/bin/imgcompat" check "$image:$version" "${checks[@]}"
