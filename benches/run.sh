#!/usr/bin/env bash
# Gives imgcompat, nginx, docker-registry and crane the same work on loopback, and prints medians and ratios.
# Arguments pick parts: tags many-tags layers tls herd cold check many-checks memory archive scale. With none, all of them run.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools.sh

from_debian nginx=nginx-light docker-registry wrk h2load=nghttp2-client openssl curl
[ -x /usr/bin/time ] || from_debian gnu-time=time
from_conda_forge crane
cargo bench --locked --bench compare -- "$@"
