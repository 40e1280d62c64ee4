name: imgcompat
description: Checks that images run on your Windows and Linux nodes, and can push or assemble them only if they do
inputs:
  image:
    description: The image, such as docker-daemon:web:v1 or a registry reference. For several, put one on each line
    default: ""
  file:
    description: Instead of images, Dockerfiles or workload files to check, one on each line. With neither, the repository
    default: ""
  hosts:
    description: The nodes, such as ltsc2019,ltsc2022. Without any, those of imgcompat.toml
    default: ""
  push-to:
    description: Where to push the image if it passes. Several images are assembled into one index there
    default: ""
  tags:
    description: More tags for what is pushed, one on each line
    default: ""
  build-args:
    description: Arguments for the Dockerfiles, one NAME=VALUE on each line
    default: ""
  deep:
    description: With true, an image in a registry is downloaded to check that it starts. With false, no image is opened
    default: ""
  baseline:
    description: An earlier image, whose platforms this one must keep
    default: ""
  strict:
    description: With true, warnings fail too
    default: "false"
  dry-run:
    description: With true, the digest is worked out and nothing is pushed
    default: "false"
  base-url:
    description: Where a release of imgcompat is kept. Without it, the one on PATH is used, or else one is built
    default: ""
outputs:
  digest:
    description: The digest of what was pushed
    value: ${{ steps.run.outputs.digest }}
runs:
  using: composite
  steps:
    - id: run
      shell: bash
      # Inputs go through the environment, so that they are never read as script.
      env:
        IMAGE: ${{ inputs.image }}
        FILES: ${{ inputs.file }}
        IMGCOMPAT_HOST: ${{ inputs.hosts }}
        PUSH_TO: ${{ inputs.push-to }}
        TAGS: ${{ inputs.tags }}
        BUILD_ARGS: ${{ inputs.build-args }}
        DEEP: ${{ inputs.deep }}
        BASELINE: ${{ inputs.baseline }}
        STRICT: ${{ inputs.strict }}
        DRY_RUN: ${{ inputs.dry-run }}
        BASE_URL: ${{ inputs.base-url }}
      run: bash "$GITHUB_ACTION_PATH/run.sh"
