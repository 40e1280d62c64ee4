{{- if .Values.operator.enabled }}
{{- $selector := include "imgcompat.selector" (list . "operator") }}
apiVersion: v1
kind: Service
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
    app.kubernetes.io/component: operator
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: 9090, targetPort: admin}
{{- if .Values.networkPolicy.enabled }}
---
# The API server has no address that a policy could name.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8443}]
    {{- include "imgcompat.adminIngress" . | nindent 4 }}
{{- end }}
{{- end }}
