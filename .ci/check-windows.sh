#!/usr/bin/env bash
# Builds the Windows binary and its tests with clippy's lints, and runs the tests under Wine. Arguments name other tests.
# This is the GNU target, while releases use MSVC: the Rust code is the same, and the C compiler and runtime differ.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools.sh

target=x86_64-pc-windows-gnu
version=$(rustc --version | cut -d' ' -f2)
sysroot=$tools/windows-gnu-$version

from_debian wine /usr/lib/wine/wine64=wine64 x86_64-w64-mingw32-gcc=gcc-mingw-w64-x86-64-win32

# conda-forge has no standard library for this target, and not every toolchain comes with rustup, so it is built here.
build_standard_library() {
  local source=$sysroot/lib/rustlib/src/rust/library lib=$sysroot/lib/rustlib/$target/lib name
  conda_forge "$sysroot" --no-deps "rust-src=$version"
  mkdir -p "$lib"
  export RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zforce-unstable-if-unmarked -L $lib"
  for name in rsbegin rsend; do
    rustc --target $target --emit obj -o "$lib/$name.o" "$source/rtstartup/$name.rs"
  done
  CARGO_PROFILE_RELEASE_OPT_LEVEL=1 cargo build --quiet --release --target $target --target-dir "$sysroot/build" \
    --manifest-path "$source/sysroot/Cargo.toml" --features backtrace,panic-unwind
  cp "$sysroot"/build/$target/release/deps/*.r{lib,meta} "$lib"
  touch "$sysroot/done"
}
[ -f "$sysroot/done" ] || (build_standard_library)

# As the workspace's compiler, clippy lints while it builds, which spares a second pass over every dependency.
export RUSTC_WORKSPACE_WRAPPER=clippy-driver
export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS="--sysroot $sysroot --deny warnings"
cargo test --locked --target $target --lib --test it --no-run

# A new Windows for each run. The overrides keep Wine from fetching Mono and Gecko.
WINEPREFIX=$(mktemp -d)
export WINEPREFIX WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" LANG=C.UTF-8
trap 'wineserver --kill || true; wineserver --wait; rm -rf "$WINEPREFIX"' EXIT
wine winecfg -v win10 2>/dev/null

# Rust's standard library takes random numbers from this function, which Wine 8 lacks.
x86_64-w64-mingw32-gcc -shared -x c - -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
C

export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
if [ $# != 0 ]; then
  timeout 900 cargo test --locked --target $target --lib --test it --no-fail-fast -- "$@"
  exit
fi
# Wine 8 cannot rename over an open file, as the mirror's store and journal do.
timeout 600 cargo test --locked --target $target --lib -- --skip cache::disk::store:: --skip permits::journal::
# Wine starts programs slowly, and keeps the sockets of a killed one open. So these are the tests that meet files, paths,
# programs and logins, and those of the mirror that kill nothing midway. The workflow's Windows runner has all the rest.
timeout 900 cargo test --locked --target $target --test it -- \
  start::layers:: start::windows:: check::definitions:: check::formats:: check::hosts:: check::sources:: docs:: logins:: mirror::access:: \
  mirror::foreign:: mirror::protocol:: node_config:: release:: repository:: windows::
