{{- if and .Values.mirror.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "imgcompat.selector" (list . "mirror") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 5000}]
      {{- with .Values.networkPolicy.registryFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- include "imgcompat.adminIngress" . | nindent 4 }}
{{- end }}
