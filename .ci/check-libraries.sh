#!/usr/bin/env bash
# Checks the libraries as other programs meet them: without optional features, and in their docs.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo clippy --locked --package imgcompat-scanner --package imgcompat-proxy -- --deny warnings
RUSTDOCFLAGS="--deny warnings" cargo doc --locked --no-deps --lib
fuzz/run.sh check
