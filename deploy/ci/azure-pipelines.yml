# A release to ACR for Linux, Windows Server 2019 and 2022. Copy install.sh and install.ps1 to ci/, and
# imgcompat.toml to the root. Set the pipeline's variable IMGCOMPAT_URL to where you keep a release of imgcompat. Dockerfile.windows takes the tag of its
# base image from `ARG PLATFORM`. The service connection needs the role AcrPush, or on a registry with ABAC,
# Container Registry Repository Writer.
variables:
  REGISTRY: example
  IMAGE: example.azurecr.io/web
  STAGING: example.azurecr.io/staging/web
  VERSION: $(Build.BuildId)
  COSIGN_KEY: azurekms://example.vault.azure.net/signing
jobs:
  - job: build
    strategy:
      matrix:
        linux: {PLATFORM: linux, IMGCOMPAT_HOST: linux/amd64, POOL: Azure Pipelines, AGENT_IMAGE: ubuntu-24.04, DOCKERFILE: Dockerfile}
        # Hosted agents have neither Server 2019 nor Hyper-V, so this is a pool of your own 2019 machines with Docker.
        ltsc2019: {PLATFORM: ltsc2019, IMGCOMPAT_HOST: ltsc2019, POOL: windows-2019, AGENT_IMAGE: "", DOCKERFILE: Dockerfile.windows}
        ltsc2022: {PLATFORM: ltsc2022, IMGCOMPAT_HOST: ltsc2022, POOL: Azure Pipelines, AGENT_IMAGE: windows-2022, DOCKERFILE: Dockerfile.windows}
    pool:
      name: $(POOL)
      vmImage: $(AGENT_IMAGE)
    steps:
      - bash: sh ci/install.sh "$IMGCOMPAT_URL" "$AGENT_TEMPDIRECTORY/bin"
        condition: and(succeeded(), eq(variables['Agent.OS'], 'Linux'))
      - powershell: ./ci/install.ps1 $env:IMGCOMPAT_URL "$env:AGENT_TEMPDIRECTORY/bin"
        condition: and(succeeded(), eq(variables['Agent.OS'], 'Windows_NT'))
      - pwsh: Write-Host "##vso[task.prependpath]$(Agent.TempDirectory)/bin"
      # The task's own login to Azure lasts ten minutes, which a Windows build outlasts. The registry's lasts three hours.
      - task: AzureCLI@2
        inputs:
          azureSubscription: my-service-connection
          scriptType: pscore
          scriptLocation: inlineScript
          inlineScript: az acr login --name $env:REGISTRY
      - bash: imgcompat check --host linux/amd64,ltsc2019,ltsc2022
        displayName: Check the repository
      - bash: docker build --file "$DOCKERFILE" --build-arg "PLATFORM=$PLATFORM" --tag built .
        displayName: Build
      - bash: imgcompat push docker-daemon:built "$STAGING:$VERSION-$PLATFORM" --deep --report junit=imgcompat.xml
        displayName: Check and stage
      - task: PublishTestResults@2
        condition: succeededOrFailed()
        inputs:
          testResultsFiles: imgcompat.xml
  # cosign must be on this agent's PATH.
  - job: release
    dependsOn: build
    pool:
      vmImage: ubuntu-24.04
    variables:
      IMGCOMPAT_HOST: linux/amd64,ltsc2019,ltsc2022
    steps:
      - bash: sh ci/install.sh "$IMGCOMPAT_URL" "$AGENT_TEMPDIRECTORY/bin"
      - pwsh: Write-Host "##vso[task.prependpath]$(Agent.TempDirectory)/bin"
      - task: AzureCLI@2
        displayName: Assemble, sign and promote
        inputs:
          azureSubscription: my-service-connection
          scriptType: bash
          scriptLocation: inlineScript
          inlineScript: |
            set -e
            az acr login --name "$REGISTRY"
            imgcompat assemble "$STAGING:$VERSION"-{linux,ltsc2019,ltsc2022} --to "$STAGING:$VERSION" --deep --strict --digest-file digest --report junit=imgcompat.xml
            cosign sign --yes --recursive --key "$COSIGN_KEY" "$STAGING@$(cat digest)"
            imgcompat push "$STAGING@$(cat digest)" "$IMAGE:$VERSION"
      - task: PublishTestResults@2
        condition: succeededOrFailed()
        inputs:
          testResultsFiles: imgcompat.xml
