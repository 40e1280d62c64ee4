{{- if .Values.operator.enabled }}
{{- $name := printf "%s-operator" (include "imgcompat.name" .) }}
{{- $certManager := .Values.operator.certManager }}
{{- if not $certManager.enabled }}
# The operator fills it. It is made here because the right to create a Secret cannot be limited to one name.
apiVersion: v1
kind: Secret
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
{{- else }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
spec:
  secretName: {{ $name }}-certificate
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  usages: [digital signature, key encipherment, server auth]
  issuerRef: {{ $certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toJson }}
{{- if not $certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "imgcompat.metadata" (list . "-operator-self") | nindent 2 }}
spec:
  selfSigned: {}
---
# A CA that outlives the webhook's certificates, so that the API server trusts both the old and the new at a renewal.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "imgcompat.metadata" (list . "-operator-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "imgcompat.metadata" (list . "-operator-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
{{- end }}
{{- end }}
