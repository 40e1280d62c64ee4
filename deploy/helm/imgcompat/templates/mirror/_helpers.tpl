{{/* Where the certificate comes from: `secret`, `cert-manager`, `chart`, or nothing without TLS. */}}
{{- define "imgcompat.tlsSource" -}}
{{- if not .Values.mirror.enabled }}
{{- else if and .Values.tls.secretName .Values.tls.certManager.enabled }}
{{- fail "set only one of tls.secretName and tls.certManager.enabled" }}
{{- else if .Values.tls.secretName }}secret
{{- else if .Values.tls.certManager.enabled }}cert-manager
{{- else if .Values.tls.enabled }}chart
{{- end }}
{{- end }}

{{- define "imgcompat.tlsSecret" -}}
{{- $ending := ternary "certificate" "tls" (eq (include "imgcompat.tlsSource" .) "cert-manager") }}
{{- .Values.tls.secretName | default (printf "%s-%s" (include "imgcompat.name" .) $ending) }}
{{- end }}

{{/* What a certificate must name, as JSON with the lists `addresses` and `names`. */}}
{{- define "imgcompat.tlsHosts" -}}
{{- $service := printf "%s.%s.svc" (include "imgcompat.name" .) .Release.Namespace }}
{{- $fromUrl := regexReplaceAll "^\\[|\\]?:[0-9]+$|\\]$" (include "imgcompat.authority" (.Values.nodeConfig.mirrorUrl | default "")) "" }}
{{- $hosts := list $fromUrl .Values.service.loadBalancerIP .Values.service.clusterIP $service }}
{{- $addresses := list }}
{{- $names := list }}
{{- range concat $hosts (.Values.tls.hosts | default list) | compact | uniq }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- dict "addresses" $addresses "names" $names | toJson }}
{{- end }}

{{/* The CA file of one of `upstreams`. */}}
{{- define "imgcompat.upstreamCaFile" -}}
upstream-{{ include "imgcompat.authority" .url | sha256sum | trunc 12 }}.pem
{{- end }}

{{/* cache.size as a Kubernetes quantity, with a tenth more for whole blocks and 256 MiB for the journal. */}}
{{- define "imgcompat.cacheVolumeLimit" -}}
{{- $size := .Values.cache.size | toString | lower | nospace | trimSuffix "b" }}
{{- $number := regexFind "^[0-9.]+(e[+][0-9]+)?" $size }}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 }}
{{- $unit := get $units (trimPrefix $number $size) }}
{{- if not (and $number $unit) }}{{ fail "cache.size must be a size such as 50GiB or 500MB" }}{{ end }}
{{- divf (mulf $number $unit 1.1) 1048576 | ceil | int64 | add 256 }}Mi
{{- end }}

{{- define "imgcompat.config" -}}
[serve]
cluster = true
admin-listen = "0.0.0.0:9090"
local-page = {{ not .Values.openPages }}
secret-file = "/etc/imgcompat/secret/secret"
cache-size = {{ .Values.cache.size | toJson }}
steer = {{ .Values.steer | toJson }}
enforce = {{ .Values.enforce }}
foreign-layer-hosts = {{ .Values.foreignLayerHosts | default list | toJson }}
clients.allow = {{ .Values.allowedClients | default list | toJson }}
drain-delay = {{ include "imgcompat.interval" .Values.drainDelay }}
{{- if and (hasKey .Values "tagTtl") (ne (toString .Values.tagTtl) "") }}
tag-ttl = {{ include "imgcompat.interval" .Values.tagTtl }}
{{- end }}
{{- with .Values.bucket }}
bucket = {{ . | toJson }}
{{- end }}
{{- if include "imgcompat.tlsSource" . }}
tls.cert = "/etc/imgcompat/tls/tls.crt"
tls.key = "/etc/imgcompat/tls/tls.key"
{{- end }}
{{ .Values.extraConfig }}
{{- $caFiles := dict }}
{{- range .Values.upstreams }}
[[serve.upstreams]]
url = {{ .url | toJson }}
{{- with .name }}
name = {{ . | toJson }}
{{- end }}
{{- with .ownIdentity }}
own-identity = {{ . | toJson }}
{{- if $.Values.ownIdentitySecret }}
auth-file = "/etc/imgcompat/login/.dockerconfigjson"
{{- end }}
{{- end }}
{{- if .caCertificate }}
{{- if contains "*" .url }}{{ fail (printf "%s is a wildcard, so put its CA in extraCaCertificates" .url) }}{{ end }}
{{- $_ := set $caFiles (include "imgcompat.authority" .url) (include "imgcompat.upstreamCaFile" .) }}
{{- end }}
{{- end }}
{{- range $registry, $file := $caFiles }}
[registries.{{ $registry | toJson }}]
ca-file = "/etc/imgcompat/config/{{ $file }}"
{{- end }}
{{- end }}

{{/* A time as TOML. A bare number is seconds. */}}
{{- define "imgcompat.interval" -}}
{{ regexReplaceAll "^([0-9]+)$" (toString .) "${1}s" | toJson }}
{{- end }}

{{/* The files in the mirror's ConfigMap. */}}
{{- define "imgcompat.configFiles" -}}
{{- $files := dict "imgcompat.toml" (printf "%s\n" (include "imgcompat.config" .)) }}
{{- range .Values.upstreams }}
{{- if .caCertificate }}{{ $_ := set $files (include "imgcompat.upstreamCaFile" .) .caCertificate }}{{ end }}
{{- end }}
{{- with .Values.extraCaCertificates }}{{ $_ := set $files "extra-ca.pem" . }}{{ end }}
{{- toYaml $files }}
{{- end }}

{{/* `check`, run in the pod, finds the release's settings and login by these. Those in `env` win. */}}
{{- define "imgcompat.mirrorEnv" -}}
{{- $own := dict "IMGCOMPAT_CONFIG" "/etc/imgcompat/config/imgcompat.toml" }}
{{- if .Values.ownIdentitySecret }}{{ $_ := set $own "IMGCOMPAT_AUTH_FILE" "/etc/imgcompat/login/.dockerconfigjson" }}{{ end }}
{{- if .Values.extraCaCertificates }}{{ $_ := set $own "SSL_CERT_DIR" "/etc/ssl/certs:/etc/imgcompat/ca" }}{{ end }}
{{- $env := .Values.env | default list }}
{{- range $env }}{{ $_ := unset $own .name }}{{ end }}
{{- range $name, $value := $own }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end }}
{{- toJson $env }}
{{- end }}
