#!/usr/bin/env bash
# Installs real registries, runtimes, clients and a Kubernetes cluster, and drives imgcompat with them on this machine.
# Needs root or sudo, micromamba, and a running Docker daemon. Arguments narrow the tests by name.
# The tests on a real kubelet need Debian 12. Elsewhere, WITHOUT_KUBELET=1 leaves them out,
# and with them the one on Debian 13's Docker.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools.sh

if [ -n "${WITHOUT_KUBELET:-}" ]; then
  set -- --skip real::kubelet --skip real::docker_26 "$@"
else
  tests/cluster/cluster.sh install
  from_later_debian trixie docker.io "$tools/docker-26"
fi
from_debian docker-registry containerd ctr=containerd docker=docker.io skopeo buildah htpasswd=apache2-utils \
  xmllint=libxml2-utils openssl curl git prometheus promtool=prometheus unshare=util-linux nsenter=util-linux \
  ip=iproute2 dnsmasq=dnsmasq-base runc busybox=busybox-static musl-gcc=musl-tools patchelf pre-commit \
  chromium chromedriver=chromium-driver
from_conda_forge crane etcd kube-apiserver=kubernetes-server kubectl=kubernetes-client helm=kubernetes-helm \
  minio=minio-server actionlint cosign oras pwsh=powershell dotnet=dotnet-runtime
# Apart, since the SDK would bring frameworks of its own to that runtime, and PATH may have the old Compose.
[ -d "$tools/builders" ] || conda_forge "$tools/builders" dotnet-sdk docker-compose
containerd_2
from_pypi 'moto_server=moto[server]'
docker info >/dev/null || { echo "these tests need a running Docker daemon" >&2; exit 1; }

# Both builds are linked to one name, and the next command puts the ordinary one back.
cargo rustc --locked --package imgcompat --bin imgcompat -- -C target-feature=+crt-static
binary=${CARGO_TARGET_DIR:-target}/debug/imgcompat
cp "$binary" "$binary-static"

# containerd and buildah need root.
[ "$(id -u)" = 0 ] || export "CARGO_TARGET_$(uname -m | tr '[:lower:]' '[:upper:]')_UNKNOWN_LINUX_GNU_RUNNER=sudo env PATH=$PATH IMGCOMPAT_TOOLS=$tools"
cargo test --locked --test it -- --ignored "$@"
