name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, binary: imgcompat}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, binary: imgcompat}
          - {runner: windows-2022, target: x86_64-pc-windows-msvc, binary: imgcompat.exe}
          - {runner: macos-latest, target: aarch64-apple-darwin, binary: imgcompat}
          - {runner: macos-latest, target: x86_64-apple-darwin, binary: imgcompat}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      BINARY: ${{ matrix.binary }}
      # Server Core has no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0 && rustup target add "$TARGET"
      # Static, so that it starts on Alpine and with any glibc.
      - run: deploy/build.sh linux "" built
        if: runner.os == 'Linux'
      - run: cargo build --release --locked --bin imgcompat --target "$TARGET"
        if: runner.os != 'Linux'
      - run: cp "target/$TARGET/release/$BINARY" . && tar -czf "imgcompat-$TARGET.tar.gz" "$BINARY" LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: imgcompat-*.tar.gz
  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: docker buildx create --use
      - run: |
          for platform in linux/amd64 linux/arm64 windows/amd64; do
            docker buildx build --platform "$platform" --provenance=false \
              --output "type=oci,dest=$RUNNER_TEMP/image-${platform/\//-}.tar" .
          done
      - uses: actions/upload-artifact@v4
        with:
          name: images
          path: ${{ runner.temp }}/image-*.tar
  publish:
    needs: [build, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: built
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: .ci/package.sh built release "ghcr.io/${GITHUB_REPOSITORY,,}" "${GITHUB_REF_NAME#v}"
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes release/*
