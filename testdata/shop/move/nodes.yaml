# As `kubectl get nodes --output yaml` prints it, less the fields that play no part.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: linux-0
      labels:
        agentpool: system
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
    status:
      nodeInfo:
        operatingSystem: linux
        architecture: amd64
        osImage: Ubuntu 22.04.4 LTS
        kernelVersion: 5.15.0-1064-azure
        containerRuntimeVersion: containerd://1.7.27
  - apiVersion: v1
    kind: Node
    metadata:
      name: win19-0
      labels:
        agentpool: win19
        kubernetes.io/os: windows
        kubernetes.io/arch: amd64
        node.kubernetes.io/windows-build: 10.0.17763
    status:
      nodeInfo:
        operatingSystem: windows
        architecture: amd64
        osImage: Windows Server 2019 Datacenter
        kernelVersion: 10.0.17763.5458
        containerRuntimeVersion: containerd://1.7.27
