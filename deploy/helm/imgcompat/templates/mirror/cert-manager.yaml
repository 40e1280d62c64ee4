{{- if eq (include "imgcompat.tlsSource" .) "cert-manager" }}
{{- $name := include "imgcompat.name" . }}
{{- $hosts := include "imgcompat.tlsHosts" . | fromJson }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ include "imgcompat.tlsSecret" . }}
  commonName: {{ $name }}
  dnsNames: {{ append $hosts.names $name | uniq | toJson }}
  ipAddresses: {{ $hosts.addresses | toJson }}
  usages: [digital signature, key encipherment, server auth]
  issuerRef: {{ .Values.tls.certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toJson }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "imgcompat.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# A CA that outlives the mirror's certificates, so that a renewal changes nothing on the nodes.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "imgcompat.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "imgcompat.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
{{- end }}
