# A release to GitLab's registry for Linux, Windows Server 2019 and 2022. Include this in .gitlab-ci.yml, and copy
# install.sh and install.ps1 to ci/, and imgcompat.toml to the root.
# Set the variables IMGCOMPAT_URL, for where you keep a release of imgcompat,
# COSIGN_PRIVATE_KEY and COSIGN_PASSWORD. Dockerfile.windows takes the tag of its base image from `ARG PLATFORM`.
# The builds need shell runners with Docker, tagged linux, ltsc2019 and ltsc2022. cosign must be on the Linux one's PATH.
workflow:
  rules:
    - if: $CI_COMMIT_TAG
stages: [check, build, release]
variables:
  IMAGE: $CI_REGISTRY_IMAGE
  STAGING: $CI_REGISTRY_IMAGE/staging
  VERSION: $CI_COMMIT_TAG
  IMGCOMPAT_HOST: linux/amd64,ltsc2019,ltsc2022
.imgcompat:
  artifacts:
    when: always
    reports:
      junit: imgcompat.xml
.linux:
  extends: .imgcompat
  tags: [linux]
  before_script:
    - sh ci/install.sh "$IMGCOMPAT_URL" "$CI_PROJECT_DIR.tmp/bin"
    - export PATH="$CI_PROJECT_DIR.tmp/bin:$PATH"
    - echo "$CI_REGISTRY_PASSWORD" | docker login "$CI_REGISTRY" --username "$CI_REGISTRY_USER" --password-stdin
check:
  extends: .linux
  stage: check
  script:
    - imgcompat check --report junit=imgcompat.xml
build-linux:
  extends: .linux
  stage: build
  script:
    - docker build --tag "built-$CI_JOB_ID" .
    - imgcompat push "docker-daemon:built-$CI_JOB_ID" "$STAGING:$VERSION-linux" --host linux/amd64 --deep --report junit=imgcompat.xml
build-windows:
  extends: .imgcompat
  stage: build
  parallel:
    matrix:
      - PLATFORM: [ltsc2019, ltsc2022]
  tags: [$PLATFORM]
  before_script:
    - ./ci/install.ps1 $env:IMGCOMPAT_URL "$env:TEMP\imgcompat"
    - $env:PATH += ";$env:TEMP\imgcompat"
    - $env:CI_REGISTRY_PASSWORD | docker login $env:CI_REGISTRY --username $env:CI_REGISTRY_USER --password-stdin
  script:
    - docker build --file Dockerfile.windows --build-arg "PLATFORM=$env:PLATFORM" --tag "built-$env:CI_JOB_ID" .
    - imgcompat push "docker-daemon:built-$env:CI_JOB_ID" "${env:STAGING}:$env:VERSION-$env:PLATFORM" --host $env:PLATFORM --deep --report junit=imgcompat.xml
release:
  extends: .linux
  stage: release
  script:
    - imgcompat assemble "$STAGING:$VERSION"-{linux,ltsc2019,ltsc2022} --to "$STAGING:$VERSION" --deep --strict --digest-file digest --report junit=imgcompat.xml
    - cosign sign --yes --recursive --key env://COSIGN_PRIVATE_KEY "$STAGING@$(cat digest)"
    - imgcompat push "$STAGING@$(cat digest)" "$IMAGE:$VERSION"
