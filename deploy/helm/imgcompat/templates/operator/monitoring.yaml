{{- if and .Values.operator.enabled .Values.monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
    {{- with .Values.monitoring.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "imgcompat.selector" (list . "operator") | nindent 6 }}
  endpoints:
    # A failing workload's `namespace` is its own, and not the operator's.
    - {port: admin, path: /metrics, interval: {{ .Values.monitoring.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
{{- if and .Values.operator.enabled .Values.monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
    {{- with .Values.monitoring.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "files/operator-alerts.yaml" | nindent 2 }}
{{- end }}
