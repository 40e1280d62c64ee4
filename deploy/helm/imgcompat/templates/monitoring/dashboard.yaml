{{- if and .Values.mirror.enabled .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "imgcompat.metadata" (list . "-dashboard") | nindent 2 }}
    {{- with .Values.monitoring.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  imgcompat-mirror.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
