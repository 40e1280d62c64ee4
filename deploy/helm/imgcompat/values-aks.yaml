# For AKS. Choose a free address in the nodes' subnet, and put it in both places where 10.224.0.250 stands.
service:
  annotations:
    service.beta.kubernetes.io/azure-load-balancer-internal: "true"
    # Takes the place of loadBalancerIP, which is deprecated.
    service.beta.kubernetes.io/azure-load-balancer-ipv4: 10.224.0.250

cache:
  persistence:
    storageClass: managed-csi-premium

priorityClassName: system-cluster-critical

nodeConfig:
  # Not the Service's cluster IP, which containerd on a Windows node cannot reach.
  mirrorUrl: https://10.224.0.250:5000
  priorityClassName: system-node-critical
  windows:
    enabled: true

# For ACR, give a managed identity the right to pull, federate it with the chart's ServiceAccount, and add:
#
# workloadIdentity: {azureClientId: CLIENT-ID}
# allowedClients: [NODE-SUBNET]
# upstreams:
#   - {url: example.azurecr.io, ownIdentity: ["*"]}
#   - {url: mcr.microsoft.com}
