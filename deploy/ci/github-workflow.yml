# A release for Linux, Windows Server 2019 and 2022. Copy this to .github/workflows/, install.sh to ci/,
# and imgcompat.toml to the root.
# Set the repository's variable IMGCOMPAT_URL to where you keep a release of imgcompat, and its secrets
# COSIGN_PRIVATE_KEY and COSIGN_PASSWORD. Dockerfile.windows takes the tag of its base image from `ARG PLATFORM`.
name: image
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
defaults:
  run:
    shell: bash
env:
  IMGCOMPAT_URL: ${{ vars.IMGCOMPAT_URL }}
  VERSION: ${{ github.ref_name }}
jobs:
  build:
    strategy:
      matrix:
        include:
          - {platform: linux, host: linux/amd64, runner: ubuntu-24.04, dockerfile: Dockerfile, isolation: default}
          # A 2022 machine runs the steps of a 2019 image only under Hyper-V, so this runner must have that.
          - {platform: ltsc2019, host: ltsc2019, runner: windows-2022, dockerfile: Dockerfile.windows, isolation: hyperv}
          - {platform: ltsc2022, host: ltsc2022, runner: windows-2022, dockerfile: Dockerfile.windows, isolation: process}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
      IMGCOMPAT_HOST: ${{ matrix.host }}
      DOCKERFILE: ${{ matrix.dockerfile }}
      ISOLATION: ${{ matrix.isolation }}
    steps:
      - uses: actions/checkout@v4
      # A repository's name may have capitals, and an image's may not.
      - name: Install imgcompat and log in
        run: |
          sh ci/install.sh "$IMGCOMPAT_URL" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
          echo "STAGING=ghcr.io/${GITHUB_REPOSITORY,,}/staging" >> "$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - name: Check the repository
        run: imgcompat check --host linux/amd64,ltsc2019,ltsc2022
      - name: Build
        run: docker build --file "$DOCKERFILE" --build-arg "PLATFORM=$PLATFORM" --isolation "$ISOLATION" --tag built .
      - name: Check and stage
        run: imgcompat push docker-daemon:built "$STAGING:$VERSION-$PLATFORM" --deep --report "markdown=$GITHUB_STEP_SUMMARY"
  release:
    needs: build
    runs-on: ubuntu-24.04
    env:
      IMGCOMPAT_HOST: linux/amd64,ltsc2019,ltsc2022
    steps:
      - uses: actions/checkout@v4
      - uses: sigstore/cosign-installer@v3
      - name: Install imgcompat and log in
        run: |
          sh ci/install.sh "$IMGCOMPAT_URL" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
          echo "STAGING=ghcr.io/${GITHUB_REPOSITORY,,}/staging" >> "$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - name: Assemble
        run: imgcompat assemble "$STAGING:$VERSION"-{linux,ltsc2019,ltsc2022} --to "$STAGING:$VERSION" --deep --strict --digest-file digest --report "markdown=$GITHUB_STEP_SUMMARY"
      - name: Sign
        run: cosign sign --yes --recursive --key env://COSIGN_PRIVATE_KEY "$STAGING@$(cat digest)"
        env:
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
      - name: Promote
        run: imgcompat push "$STAGING@$(cat digest)" "$IMAGE:$VERSION"
