#!/usr/bin/env bash
set -euo pipefail

# Builds imgcompat from the checkout that holds this action, unless an earlier step put it on PATH.
command -v imgcompat >/dev/null || cargo install --locked --path "$GITHUB_ACTION_PATH/../../.."

if [ -n "$PUSH_TO" ]; then
  imgcompat push --format markdown -- "$IMAGE" "$PUSH_TO"
else
  imgcompat check --format markdown -- "$IMAGE"
fi | tee -a "$GITHUB_STEP_SUMMARY"
