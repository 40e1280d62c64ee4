# CodeBuild, for a release to ECR. Run this and buildspec-windows.yml side by side, and then buildspec-release.yml.
# Copy install.sh to ci/, and imgcompat.toml to the root.
# Give each build the variables VERSION, and IMGCOMPAT_URL for where you keep a release of
# imgcompat. It logs in with the project's role, which needs ecr:GetAuthorizationToken and the right to push.
version: 0.2
env:
  shell: bash
  variables:
    # The repository's URI as ECR shows it. In China and the European Sovereign Cloud it has another domain.
    STAGING: 123456789012.dkr.ecr.eu-west-1.amazonaws.com/staging/web
    IMGCOMPAT_HOST: linux/amd64
phases:
  install:
    commands:
      - sh ci/install.sh "$IMGCOMPAT_URL" /usr/local/bin
  build:
    commands:
      - imgcompat check --host linux/amd64,ltsc2019,ltsc2022
      - docker build --tag built .
      - imgcompat push docker-daemon:built "$STAGING:$VERSION-linux" --deep --report junit=imgcompat.xml
reports:
  imgcompat:
    files: [imgcompat.xml]
    file-format: JUNITXML
