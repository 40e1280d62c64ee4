name: imgcompat
description: Checks that an image runs on your Windows and Linux nodes, and can push it only if it does
inputs:
  image:
    description: The image, such as docker-daemon:web:v1 or a registry reference
    required: true
  hosts:
    description: The nodes, with commas between them, such as ltsc2019,ltsc2022
    required: true
  push-to:
    description: Where to push the image if it passes
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      # Inputs go through the environment, so that they are never read as script.
      env:
        IMAGE: ${{ inputs.image }}
        IMGCOMPAT_HOST: ${{ inputs.hosts }}
        PUSH_TO: ${{ inputs.push-to }}
      run: bash "$GITHUB_ACTION_PATH/run.sh"
