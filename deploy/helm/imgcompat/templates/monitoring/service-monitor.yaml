{{- if and .Values.mirror.enabled .Values.monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
    {{- with .Values.monitoring.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "imgcompat.selector" (list . "mirror-admin") | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics, interval: {{ .Values.monitoring.serviceMonitor.interval }}}
{{- end }}
