# CodeBuild: the end of the release that buildspec.yml describes. cosign must be on the build image's PATH.
version: 0.2
env:
  shell: bash
  variables:
    IMAGE: 123456789012.dkr.ecr.eu-west-1.amazonaws.com/web
    STAGING: 123456789012.dkr.ecr.eu-west-1.amazonaws.com/staging/web
    IMGCOMPAT_HOST: linux/amd64,ltsc2019,ltsc2022
    COSIGN_KEY: awskms:///alias/signing
phases:
  install:
    commands:
      - sh ci/install.sh "$IMGCOMPAT_URL" /usr/local/bin
      - aws ecr get-login-password | docker login "${IMAGE%%/*}" --username AWS --password-stdin
  build:
    commands:
      - imgcompat assemble "$STAGING:$VERSION"-{linux,ltsc2019,ltsc2022} --to "$STAGING:$VERSION" --deep --strict --digest-file digest --report junit=imgcompat.xml
      - cosign sign --yes --recursive --key "$COSIGN_KEY" "$STAGING@$(cat digest)"
      - imgcompat push "$STAGING@$(cat digest)" "$IMAGE:$VERSION"
reports:
  imgcompat:
    files: [imgcompat.xml]
    file-format: JUNITXML
