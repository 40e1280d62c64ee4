#!/usr/bin/env bash
# Type-checks the binary for Windows from Linux. Nothing is linked, so the C code of dependencies is not compiled.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools.sh

target=x86_64-pc-windows-msvc
version=$(rustc --version | cut -d' ' -f2)
sysroot=$tools/windows-$version
[ -d "$sysroot/lib/rustlib/$target" ] || conda_forge "$sysroot" "rust-std-$target=$version"

# Stands in for the C compiler and the archiver, and leaves the empty files that they would have written.
cat > "$sysroot/do-nothing" <<'SCRIPT'
#!/bin/sh
for argument; do
  case $argument in
    -Fo*) : > "${argument#-Fo}" ;;
    -out:*) : > "${argument#-out:}" ;;
    *.o | *.a | *.lib) [ -e "$argument" ] || : > "$argument" ;;
  esac
done
SCRIPT
chmod +x "$sysroot/do-nothing"

export AWS_LC_SYS_PREBUILT_NASM=1
export CC_x86_64_pc_windows_msvc=$sysroot/do-nothing AR_x86_64_pc_windows_msvc=$sysroot/do-nothing
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS="--sysroot $sysroot"
cargo clippy --locked --bin imgcompat --target "$target" -- --deny warnings
