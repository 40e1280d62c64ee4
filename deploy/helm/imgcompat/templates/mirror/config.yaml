{{- if .Values.mirror.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
data: {{- include "imgcompat.configFiles" . | nindent 2 }}
{{- $name := include "imgcompat.name" . }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
{{- /* Helm would delete the Secret that it made, if existingSecret named that one and it were left out here. */}}
{{- $isAdopted := and (eq (toString .Values.existingSecret) $name) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $old) .Release.Name) }}
{{- if or (not .Values.existingSecret) $isAdopted }}
---
# Keys the mirror's tokens, so that every replica reads them. An upgrade keeps it.
apiVersion: v1
kind: Secret
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
data:
  secret: {{ dig "data" "secret" (randAlphaNum 48 | b64enc) $old }}
{{- end }}
{{- end }}
