# Builds on a Windows agent, and pushes to ACR only what the nodes can run. imgcompat must be on the agent's PATH.
pool:
  vmImage: windows-2022
variables:
  IMAGE: example.azurecr.io/web:$(Build.BuildId)
  IMGCOMPAT_HOST: ltsc2022,ltsc2025
steps:
  # The task logs `az` in, and imgcompat trades that for a registry login. The connection needs the AcrPush role.
  - task: AzureCLI@2
    inputs:
      azureSubscription: my-service-connection
      scriptType: bash
      scriptLocation: inlineScript
      inlineScript: |
        set -e
        docker build --tag "$IMAGE" .
        imgcompat push "docker-daemon:$IMAGE" "$IMAGE" --format junit > imgcompat.xml
  - task: PublishTestResults@2
    condition: succeededOrFailed()
    inputs:
      testResultsFiles: imgcompat.xml
