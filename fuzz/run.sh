#!/usr/bin/env bash
# Fuzzes parsers with libFuzzer on stable Rust: fuzz/run.sh SECONDS [TARGET...]. `fuzz/run.sh check` only lints the targets.
set -euo pipefail
cd "$(dirname "$0")"
# The same versions as the product's, without a second lock file to keep up.
cp ../Cargo.lock .

if [ "${1:?give a number of seconds, or check}" = check ]; then
  cargo fmt --check
  exec cargo clippy --target-dir ../target --examples -- --deny warnings
fi
seconds=$1
shift
[ $# -gt 0 ] || set -- hosts versions routes ranges challenges archives layers elf pe library-caches nodes workloads definitions variables pastes messages

host=$(rustc --print host-tuple)
RUSTFLAGS="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
  -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares" \
  cargo build --release --examples --target "$host"

seed() {
  case $1 in
    hosts) printf '%s\0' 'ltsc2025; isolation=hyperv; guest=2022; runtime=containerd/1.7.14' 'windows(10.0.20348.1)/arm64/v8.2' \
      '10.0 19042 (19041.1.amd64fre)' 'Windows 11 22H2; edition=client' linux/arm/v7 ;;
    versions) printf '%s\0' 10.0.17763.5458 containerd://2.0.4+azure '[::1]:5000/a/b:v1' ;;
    routes) printf '%s\0' /v2/a/manifests/v1 /v2/a/blobs/uploads/x "/v2/a/referrers/sha256:$(printf '%064d' 0)" ;;
    ranges) printf '%s\0' bytes=1-20 bytes=-5 ;;
    challenges) printf '%s\0' 'Bearer realm="https://a.test/t",service="s",scope="repository:a:pull,push"' ;;
    variables) printf '%s\0' "a:\${V%.*}-\${NO:-\$V}" "\${V//./-}'\$V'\${V:+\$\$}\${V##*.}\${NO?a}" ;;
    nodes) printf '%s\0' "$(cat ../testdata/nodes.txt)" "$(cat ../testdata/workloads.yaml)" ;;
  esac | split --separator='\0' --lines=1 --filter="tr -d '\0' > corpus/$1/\$FILE"
  [ ! -d "seeds/$1" ] || cp "seeds/$1"/* "corpus/$1"
  case $1 in
    elf) cp /bin/true /lib/*/libdl.so.2 /lib/*/libacl.so.1 corpus/elf ;;
    # Wine's, which .ci/check-windows.sh installs.
    pe) cp /usr/lib/*/wine/*-windows/{winver.exe,sfc.dll,msimg32.dll} corpus/pe ;;
    library-caches) cp /etc/ld.so.cache corpus/library-caches ;;
  esac
  [ "$1" = archives ] || [ "$1" = layers ] || return 0
  # A layer with a program and a .NET application, and an old Docker archive around it.
  local work
  work=$(mktemp -d)
  (cd "$work" && head -c 96 /bin/sh > app && ln -s app start && printf 'MZ%058d@\0\0\0PE\0\0L\1%0400d' 0 0 > a.dll &&
    echo '{"runtimeTarget":{"name":"n/win-x64"}}' > a.deps.json && tar -b1 -cf layer.tar app start a.dll a.deps.json)
  mkdir -p corpus/archives corpus/layers
  cp "$work/layer.tar" corpus/layers
  echo '[{"Config":"c","RepoTags":["a:b"],"Layers":["layer.tar"]}]' > "$work/manifest.json"
  printf '{"os":"linux","architecture":"amd64","config":{"Cmd":["/start","dotnet","a.dll"]},"rootfs":{"diff_ids":["sha256:%s"]}}' \
    "$(sha256sum < "$work/layer.tar" | cut -c-64)" > "$work/c"
  tar -b1 -C "$work" -cf corpus/archives/plain manifest.json c layer.tar
  gzip < corpus/archives/plain > corpus/archives/gzipped
  grep -l '"manifests"' ../testdata/images/blobs/sha256/* | xargs cp -t corpus/archives
  rm -r "$work"
}

for target; do
  mkdir -p "corpus/$target" artifacts
  seed "$target"
  FUZZ_TARGET=$target "target/$host/release/examples/parsers" "corpus/$target" -max_total_time="$seconds" \
    -timeout=20 -rss_limit_mb=2048 -artifact_prefix="artifacts/$target-" -verbosity=0 -print_final_stats=1
done
