name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0 && rustup component add rustfmt clippy
      - run: .ci/run
        env:
          WITHOUT_KUBELET: 1 # The next job has those tests.
  kubelet:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-bookworm
      # The test cluster makes cgroups and mounts, and its folder cannot lie on an overlay.
      options: --privileged --cgroupns=host --volume /tmp
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: tests/real.sh real::kubelet real::docker_26
  windows:
    runs-on: windows-2022
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: cargo test --locked
      # Wine cannot show that Windows' own roots are trusted.
      - run: target/debug/imgcompat check mcr.microsoft.com/windows/nanoserver:ltsc2022 --host this
      - run: tests/windows-starts.sh target/debug/imgcompat.exe
