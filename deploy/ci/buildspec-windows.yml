# CodeBuild: the Windows part of the release that buildspec.yml describes. Copy install.ps1 to ci/. Run it once with
# PLATFORM=ltsc2019 and once with ltsc2022, each on an EC2 fleet of that release, since it needs Docker.
# Dockerfile.windows takes the tag of its base image from `ARG PLATFORM`.
version: 0.2
env:
  variables:
    STAGING: 123456789012.dkr.ecr.eu-west-1.amazonaws.com/staging/web
phases:
  install:
    commands:
      - ./ci/install.ps1 $env:IMGCOMPAT_URL "$env:TEMP\imgcompat"
      - $env:PATH += ";$env:TEMP\imgcompat"
  build:
    commands:
      - imgcompat check --host "linux/amd64,ltsc2019,ltsc2022"
      - docker build --file Dockerfile.windows --build-arg "PLATFORM=$env:PLATFORM" --tag built .
      - imgcompat push docker-daemon:built "${env:STAGING}:$env:VERSION-$env:PLATFORM" --host $env:PLATFORM --deep --report junit=imgcompat.xml
reports:
  imgcompat:
    files: [imgcompat.xml]
    file-format: JUNITXML
