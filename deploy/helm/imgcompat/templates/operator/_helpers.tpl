{{/* For the objects that have no namespace. Webhooks are called in the order of their names, and this one must come
before EKS's `vpc-resource-mutating-webhook`, whatever the release is called. */}}
{{- define "imgcompat.operatorClusterName" -}}
imgcompat-operator.{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{/* As a JSON list. The release's own namespace is among them, unless it is the one that everything else shares. */}}
{{- define "imgcompat.excludedNamespaces" -}}
{{- concat (.Values.operator.excludedNamespaces | default list) (without (list .Release.Namespace) "default") | uniq | toJson }}
{{- end }}

{{- define "imgcompat.operatorArgs" -}}
{{- $name := printf "%s-operator" (include "imgcompat.name" .) }}
{{- $args := list "operator" "--listen=0.0.0.0:8443" "--admin-listen=0.0.0.0:9090" "--drain-delay=5s" }}
{{- $args = append $args (printf "--mode=%s" .Values.operator.mode) }}
{{- $args = append $args (printf "--webhook-configuration=%s" (include "imgcompat.operatorClusterName" .)) }}
{{- $args = append $args (printf "--recheck-interval=%s" (include "imgcompat.interval" .Values.operator.recheckInterval | trimAll "\"")) }}
{{- if .Values.operator.certManager.enabled }}
{{- $args = concat $args (list "--tls-cert=/etc/imgcompat/tls/tls.crt" "--tls-key=/etc/imgcompat/tls/tls.key") }}
{{- else }}
{{- $args = append $args (printf "--tls-secret=%s" $name) }}
{{- end }}
{{- range include "imgcompat.excludedNamespaces" . | fromJsonArray }}{{ $args = append $args (printf "--exclude-namespace=%s" .) }}{{ end }}
{{- range .Values.operator.pools }}{{ $args = append $args (printf "--pool=%s" .) }}{{ end }}
{{- if eq (toString .Values.operator.tolerateWindowsTaints) "false" }}{{ $args = append $args "--no-tolerations" }}{{ end }}
{{- if not .Values.openPages }}{{ $args = append $args "--local-page" }}{{ end }}
{{- range .Values.operator.allowedRegistries }}{{ $args = append $args (printf "--allow-registry=%s" .) }}{{ end }}
{{- if .Values.rbac.readPullSecrets }}{{ $args = append $args "--read-pull-secrets" }}{{ end }}
{{- if .Values.ownIdentitySecret }}{{ $args = append $args "--auth-file=/etc/imgcompat/login/.dockerconfigjson" }}{{ end }}
{{- if .Values.extraCaCertificates }}{{ $args = append $args "--ca-file=/etc/imgcompat/config/ca.pem" }}{{ end }}
{{- toJson (append $args "--config=/etc/imgcompat/config/imgcompat.toml") }}
{{- end }}

{{/* The files in the operator's ConfigMap. An upstream's CA is trusted for that registry alone. */}}
{{- define "imgcompat.operatorFiles" -}}
{{- $files := dict }}
{{- $caFiles := dict }}
{{- range .Values.upstreams }}
{{- if .caCertificate }}
{{- $_ := set $files (include "imgcompat.upstreamCaFile" .) .caCertificate }}
{{- $_ := set $caFiles (include "imgcompat.authority" .url) (include "imgcompat.upstreamCaFile" .) }}
{{- end }}
{{- end }}
{{- $config := .Values.operator.extraConfig | default "" }}
{{- range $registry, $file := $caFiles }}{{ $config = printf "%s\n[registries.%s]\nca-file = %s" $config (toJson $registry) (toJson $file) }}{{ end }}
{{- $_ := set $files "imgcompat.toml" (printf "%s\n" $config) }}
{{- with .Values.extraCaCertificates }}{{ $_ := set $files "ca.pem" . }}{{ end }}
{{- toYaml $files }}
{{- end }}
