apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
  labels: {team: finance}
spec:
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      nodeSelector:
        kubernetes.io/os: windows
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: agentpool, operator: In, values: [win19, win25]}
      containers:
        - name: billing
          image: localhost:5001/billing:v1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
  labels: {team: finance}
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      nodeSelector:
        kubernetes.io/os: windows
      containers:
        - name: reports
          image: localhost:5001/reports:v2
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  labels: {team: platform}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      nodeSelector:
        kubernetes.io/os: windows
      containers:
        - name: agent
          image: localhost:5001/agent:3.1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels: {team: shop}
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: api
          image: localhost:5001/api:v1
