# For EKS with the AWS Load Balancer Controller and the EBS CSI driver. Nodes on Bottlerocket or in Auto Mode cannot run
# the agent: see docs/nodes.md.
#
# The agents learn the load balancer's name once it exists. Do not set service.loadBalancerIP, which AWS does not take.
service:
  type: LoadBalancer
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-type: external
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    # While it keeps clients' addresses, an NLB cannot connect the mirror's own node to it. Agents send their node's name.
    service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: preserve_client_ip.enabled=false
    # Else a replica is reached only from its own zone's address.
    service.beta.kubernetes.io/aws-load-balancer-attributes: load_balancing.cross_zone.enabled=true

cache:
  persistence:
    # From EKS 1.30 no class is the default, and a claim that names none stays pending.
    storageClass: gp2

priorityClassName: system-cluster-critical

nodeConfig:
  priorityClassName: system-node-critical
  windows:
    # With Windows nodes, add `enabled: true`. Give the folder that `containerd config dump` shows there as config_path.
    configPath: 'C:\ProgramData\containerd\certs.d'

# For ECR the kubelet passes the node's own login to the mirror, over TLS. Only the registry needs listing:
#
# upstreams:
#   - {url: 123456789012.dkr.ecr.eu-west-1.amazonaws.com}
#   - {url: mcr.microsoft.com}
#
# Every client has the load balancer's address, so allowedClients cannot tell nodes from pods. Avoid ownIdentity here.
