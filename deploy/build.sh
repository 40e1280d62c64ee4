#!/bin/sh
# Builds a release binary that needs no library of its system. To build for another system, it needs Debian and root.
#
#   build.sh linux|windows ARCHITECTURE FOLDER
#
# ARCHITECTURE is amd64, arm64, or empty for this machine's.
set -eu
os=$1 architecture=$2 folder=$3

case $architecture in
  amd64) processor=x86_64 ;;
  arm64) processor=aarch64 ;;
  *) processor=$(uname -m) ;;
esac
case $os in
  linux)
    target=$processor-unknown-linux-gnu program=imgcompat compiler=$processor-linux-gnu-gcc
    packages=crossbuild-essential-$architecture
    ;;
  windows)
    target=$processor-pc-windows-gnu program=imgcompat.exe compiler=$processor-w64-mingw32-gcc
    packages=gcc-mingw-w64-x86-64-win32
    ;;
  *) echo "there is no image for $os" >&2 && exit 2 ;;
esac

if [ "$os-$processor" != "linux-$(uname -m)" ]; then
  apt-get update
  apt-get install --yes --no-install-recommends "$packages"
  rustup target add "$target"
  export "CARGO_TARGET_$(echo "$target" | tr a-z- A-Z_)_LINKER=$compiler"
fi
cargo rustc --release --locked --package imgcompat --bin imgcompat --target "$target" -- -C target-feature=+crt-static
mkdir -p "$folder"
cp "target/$target/release/$program" "$folder"
