# Copy to .github/workflows/. It expects the imgcompat repository as a submodule at tools/imgcompat.
name: image
on:
  push:
    branches: [main]
permissions:
  contents: read
  packages: write
env:
  IMAGE: ghcr.io/${{ github.repository }}:${{ github.sha }}
jobs:
  image:
    runs-on: windows-2022
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - run: docker build --tag "$IMAGE" .
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - uses: ./tools/imgcompat/deploy/ci/github-action
        with:
          image: docker-daemon:${{ env.IMAGE }}
          hosts: ltsc2022,ltsc2025
          push-to: ${{ env.IMAGE }}
