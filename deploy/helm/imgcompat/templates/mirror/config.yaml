{{- if .Values.mirror.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
data: {{- include "imgcompat.configFiles" . | nindent 2 }}
{{- end }}
