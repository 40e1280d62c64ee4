# Build this from the repository's Dockerfile, and push it where the nodes can pull it without the mirror.
image:
  repository: registry.example.com/imgcompat
  tag: ""  # The chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

mirror:
  # Off, the node agents can still point at a mirror elsewhere.
  enabled: true

# An admission webhook and a continuous audit, which keep pods off nodes where they cannot run. It needs no mirror.
# It also takes image, imagePullSecrets, extraCaCertificates, each upstream's caCertificate, ownIdentitySecret,
# workloadIdentity, serviceAccountAnnotations, rbac.readPullSecrets, networkPolicy and monitoring from this file.
operator:
  enabled: false
  # warn: warnings and Events. place: also narrows each new pod. deny: also refuses what runs nowhere.
  # A namespace's label imgcompat/mode sets it for that namespace.
  mode: place
  # The hosts of pools that may be scaled to zero, such as [ltsc2022, linux/arm64]. They count as nodes.
  pools: []
  # Lets a pod that only Windows can run tolerate a NoSchedule taint such as os=windows.
  tolerateWindowsTaints: true
  # Audited, but left alone by the webhook. So is the release's own namespace, unless that is `default`.
  excludedNamespaces: [kube-system]
  # The only registries to ask, such as [docker.io, "*.azurecr.io"]. Empty means any.
  allowedRegistries: []
  # How often the audit asks whether a tag has moved. Each time costs one HEAD for each image and replica.
  recheckInterval: 5m
  # Off, the operator makes and renews its own certificate.
  certManager:
    enabled: false
    issuerRef: {}
  # Lines for imgcompat.toml, such as a [registries."HOST"] table.
  extraConfig: ""
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  env: []

# ---- What is mirrored, and for whom

# Each has a `url`, and may have:
#   name           What images call it
#   ownIdentity    Repository patterns to read with the mirror's own login, for every allowed client
#   caCertificate  The PEM CA of its certificate
upstreams:
  - url: docker.io
  - url: mcr.microsoft.com
  - url: registry.k8s.io
  - url: ghcr.io
  - url: quay.io
# PEM CAs to trust for every host: wildcard upstreams, their storage, the bucket, or a proxy that opens TLS.
extraCaCertificates: ""
# A kubernetes.io/dockerconfigjson Secret with the mirror's own login, where workload identity does not serve.
ownIdentitySecret: ""
workloadIdentity:
  azureClientId: ""
  awsRoleArn: ""  # For IRSA. EKS Pod Identity needs nothing here.
# Only these addresses may use the mirror. Narrow them to the node subnets before setting ownIdentity.
allowedClients: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, "fc00::/7", 127.0.0.1]

# ---- How it serves

steer: auto
enforce: false
# Empty means 0s: each pull asks the upstream, at the cost of one HEAD for each object. With a time, a tag that was just
# pushed can give the old image for that long, and a revoked login works on for as long, up to a minute.
tagTtl: ""
foreignLayerHosts: []
# s3://BUCKET/PREFIX or az://CONTAINER/PREFIX. Set AWS_REGION or AZURE_STORAGE_ACCOUNT_NAME in `env`.
bucket: ""
# Sends nodes to the bucket for its layers. They must be able to reach it.
bucketRedirect: false
# More lines for the [serve] table of imgcompat.toml.
extraConfig: ""
# Before an upgrade, a Job has the new image check the new settings. If it fails, nothing is changed.
upgradeCheck:
  enabled: true
# A Secret whose key `secret` holds 16 or more random bytes, which key the mirror's tokens. Empty, the mirror makes one.
existingSecret: ""

cache:
  # It is held to nine tenths of persistence.size.
  size: 90GiB
  persistence:
    enabled: true
    size: 100Gi
    storageClass: ""

# Without TLS the mirror asks for no passwords, so pods' private images go to their upstream directly.
tls:
  # The mirror makes and renews a CA and a certificate, unless one of the next two is set.
  enabled: true
  # From cert-manager. This and secretName need nodeConfig.mirrorUrl.
  certManager:
    enabled: false
    # Such as {kind: ClusterIssuer, name: company}. Nodes must then trust it, or be given nodeConfig.caCertificate.
    issuerRef: {}
  # Your own kubernetes.io/tls Secret, whose certificate names the mirror's address. It is read again when it changes.
  secretName: ""
  # More names and addresses for the mirror's or cert-manager's certificate. It has the Service's and nodeConfig.mirrorUrl's.
  hosts: []

# ---- The mirror's pods

# More than one replica needs `bucket`, or each fetches every layer for itself.
replicas: 1
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty, replicas are spread over nodes and zones where that is possible.
topologySpreadConstraints: []
priorityClassName: ""
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
podAnnotations: {}
podLabels: {}
serviceAccountAnnotations: {}
env: []
extraVolumes: []
extraVolumeMounts: []
# A stopping replica serves on for this long. The node agents need up to 10 s to point their nodes away.
drainDelay: 10s
# Enough for drainDelay, the 25 s that transfers then get, and drainDelay again for their last bytes.
terminationGracePeriodSeconds: 60

# ---- Network and rights

# Nodes have no cluster DNS, so they use the Service's address.
service:
  # Empty means ClusterIP, which only Linux nodes reach. It means LoadBalancer if nodeConfig.windows.enabled,
  # nodeConfig.mirrorUrl or loadBalancerIP is set.
  type: ""
  port: 5000
  loadBalancerIP: ""
  clusterIP: ""
  # These keep a load balancer inside the network on Azure, AWS, Google Cloud, Oracle Cloud and OpenStack.
  # Anywhere else, add that cloud's own.
  annotations:
    service.beta.kubernetes.io/azure-load-balancer-internal: "true"
    service.beta.kubernetes.io/aws-load-balancer-internal: "true"
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    service.beta.kubernetes.io/aws-load-balancer-type: nlb
    networking.gke.io/load-balancer-type: Internal
    service.beta.kubernetes.io/oci-load-balancer-internal: "true"
    service.beta.kubernetes.io/openstack-internal-load-balancer: "true"

# The pages on port 9090 name private images, so they are for `kubectl port-forward`. This shows them to all who can reach
# the port. Metrics are served either way.
openPages: false

# Who can reach port 9090, if the network plugin enforces policies.
networkPolicy:
  enabled: true
  # Namespaces that may read that port, beside the release's own. Add the one that Prometheus runs in.
  adminNamespaces: [monitoring, prometheus, kube-system]
  # More NetworkPolicy peers for that port.
  adminFrom: []
  # The peers that may pull. Empty, that is left to allowedClients.
  registryFrom: []

rbac:
  # The mirror itself only lists and watches nodes. This adds listing workloads, for `check --cluster`.
  audit: true
  # Lets the audit and the operator read pull secrets, and with them every other Secret whose name it knows.
  readPullSecrets: false

# ---- Nodes

# Agents that keep the mirror in containerd's hosts.toml while it answers, and leave each node as they found it.
nodeConfig:
  # Such as https://10.0.0.10:5000. Empty, the agents follow the Service's address.
  mirrorUrl: ""
  # The PEM CA of the mirror's certificate, if you provide that and the nodes do not trust it already.
  caCertificate: ""
  # Set aside hosts.toml files that something else wrote, instead of merging with them.
  force: false
  # Such as {agentpool: trial}, to try one pool first.
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  priorityClassName: ""
  podAnnotations: {}
  linux:
    enabled: true
    configPath: /etc/containerd/certs.d
    # The node's own CAs, by which the agent judges a certificate of yours. On Red Hat: /etc/pki/ca-trust/extracted/pem
    trustedCaPath: /etc/ssl/certs
    resources:
      requests: {cpu: 5m, memory: 16Mi}
      limits: {memory: 128Mi}
  windows:
    enabled: false
    configPath: 'C:\ProgramData\containerd\certs.d'
    # Empty means `image`, whose tag must then have the Windows variant too.
    image: ""
    resources:
      requests: {cpu: 10m, memory: 32Mi}

# ---- Monitoring. The labels are those that your Prometheus or Grafana selects by.

monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
