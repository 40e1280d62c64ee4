# CodeBuild: pushes to ECR only what the nodes can run. imgcompat must be on the build image's PATH.
# It logs in with the project's role, which needs ecr:GetAuthorizationToken and the right to push.
version: 0.2
env:
  variables:
    IMAGE: 123456789012.dkr.ecr.eu-west-1.amazonaws.com/web:latest
    IMGCOMPAT_HOST: linux/amd64
phases:
  build:
    commands:
      - docker build --tag "$IMAGE" .
      - imgcompat push "docker-daemon:$IMAGE" "$IMAGE" --deep --format junit > imgcompat.xml
reports:
  imgcompat:
    files: [imgcompat.xml]
    file-format: JUNITXML
