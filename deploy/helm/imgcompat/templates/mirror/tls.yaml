{{- if eq (include "imgcompat.tlsSource" .) "chart" }}
{{- $name := include "imgcompat.name" . }}
{{- $hosts := include "imgcompat.tlsHosts" . }}

{{- /* An upgrade keeps the CA, so nodes go on trusting the mirror, and the certificate while its names are the same. */}}
{{- $old := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) }}
{{- $data := $old.data | default dict }}
{{- $isKept := and (hasKey $data "ca.key") (eq (dig "metadata" "annotations" "imgcompat/hosts" "" $old) $hosts) }}
{{- if not $isKept }}
{{- $ca := "" }}
{{- if hasKey $data "ca.key" }}
{{- $ca = buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
{{- else }}
{{- $ca = genCA (printf "%s CA" $name) 3650 }}
{{- end }}
{{- $own := genSignedCert $name (fromJson $hosts).addresses (fromJson $hosts).names 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "ca.key" (b64enc $ca.Key) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {{- include "imgcompat.metadata" (list . "-tls") | nindent 2 }}
  annotations:
    imgcompat/hosts: {{ $hosts | quote }}
data: {{- toYaml $data | nindent 2 }}
---
# A node may read every Secret that its pods mount, so the agents get the CA from here.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "imgcompat.metadata" (list . "-ca") | nindent 2 }}
data:
  ca.crt: {{ get $data "ca.crt" | b64dec | toJson }}
{{- end }}
