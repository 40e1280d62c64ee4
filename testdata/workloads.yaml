apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  selector:
    matchLabels: &labels {app: web}
  template:
    metadata:
      labels: *labels
    spec:
      nodeSelector:
        kubernetes.io/os: windows
      containers:
        - name: app
          image: 127.0.0.1:5000/web:v1
