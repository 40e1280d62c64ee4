#!/usr/bin/env bash
# Gives imgcompat, nginx, docker-registry and crane the same work on loopback, and prints medians and ratios.
# Arguments pick from the parts that compare/main.rs lists. With none, all but the soak run. Those with containerd need root.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools.sh

from_debian nginx=nginx-light docker-registry containerd ctr=containerd wrk h2load=nghttp2-client openssl curl git socat
[ -x /usr/bin/time ] || from_debian gnu-time=time
from_conda_forge crane minio=minio-server
containerd_2
# One part holds thousands of connections.
ulimit -n hard
cargo bench --locked --bench compare -- "$@"
