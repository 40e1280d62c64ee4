{{- if .Values.mirror.enabled }}
{{- $type := include "imgcompat.serviceType" . }}
apiVersion: v1
kind: Service
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ $type }}
  {{- if ne $type "ClusterIP" }}
  # Keeps the node's address, for allowedClients and for nodes that send no name.
  externalTrafficPolicy: Local
  {{- end }}
  {{- with .Values.service.loadBalancerIP }}
  loadBalancerIP: {{ . }}
  {{- end }}
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ . }}
  {{- end }}
  selector: {{- include "imgcompat.selector" (list . "mirror") | nindent 4 }}
  ports:
    - {name: registry, port: {{ .Values.service.port }}, targetPort: registry}
---
apiVersion: v1
kind: Service
metadata: {{- include "imgcompat.metadata" (list . "-admin") | nindent 2 }}
    app.kubernetes.io/component: mirror-admin
spec:
  clusterIP: None
  # A replica that is not ready is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  selector: {{- include "imgcompat.selector" (list . "mirror") | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
{{- end }}
