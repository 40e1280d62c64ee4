#!/usr/bin/env bash
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ -n "${BASE_URL:-}" ]; then
  sh "$GITHUB_ACTION_PATH/../install.sh" "$BASE_URL" "$work/bin"
  PATH=$work/bin:$PATH
elif ! command -v imgcompat >/dev/null; then
  # The checkout that holds this action holds the source too.
  cargo install --locked --path "$GITHUB_ACTION_PATH/../../.."
fi

# Prints the lines of an input that are not empty, without the spaces around them.
lines() {
  tr -d '\r' <<<"$1" | sed -e 's/^ *//' -e 's/ *$//' -e '/^$/d'
}

# On Windows, imgcompat does not know the paths of Git's bash.
if command -v cygpath >/dev/null; then work=$(cygpath --mixed "$work"); fi

images=()
arguments=(--format=github "--report=markdown=$work/summary.md")
while IFS= read -r image; do images+=("$image"); done < <(lines "${IMAGE:-}")
while IFS= read -r file; do arguments+=("--file=$file"); done < <(lines "${FILES:-}")
while IFS= read -r pair; do arguments+=("--build-arg=$pair"); done < <(lines "${BUILD_ARGS:-}")
if [ "${DEEP:-}" = true ]; then arguments+=(--deep); fi
if [ "${DEEP:-}" = false ]; then arguments+=(--no-deep); fi
if [ -n "${BASELINE:-}" ]; then arguments+=("--baseline=$BASELINE"); fi
if [ "${STRICT:-}" = true ]; then arguments+=(--strict); fi

if [ -z "${PUSH_TO:-}" ]; then
  # Before version 4.4, bash takes an empty array for an unset one.
  arguments=(check "${arguments[@]}" -- ${images[@]+"${images[@]}"})
else
  arguments+=("--digest-file=$work/digest")
  while IFS= read -r tag; do arguments+=("--tag=$tag"); done < <(lines "${TAGS:-}")
  if [ "${DRY_RUN:-}" = true ]; then arguments+=(--dry-run); fi
  if [ ${#images[@]} -gt 1 ]; then
    arguments=(assemble "${arguments[@]}" "--to=$PUSH_TO" -- "${images[@]}")
  else
    arguments=(push "${arguments[@]}" -- "${images[0]:-}" "$PUSH_TO")
  fi
fi

status=0
imgcompat "${arguments[@]}" || status=$?
if [ -f "$work/summary.md" ]; then cat "$work/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
if [ -s "$work/digest" ]; then echo "digest=$(cat "$work/digest")" >>"${GITHUB_OUTPUT:-/dev/null}"; fi
exit "$status"
