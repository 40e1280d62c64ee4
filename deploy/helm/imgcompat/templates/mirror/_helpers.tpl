{{/* Where the certificate comes from: `secret`, `cert-manager`, `mirror`, or nothing without TLS. */}}
{{- define "imgcompat.tlsSource" -}}
{{- if not .Values.mirror.enabled }}
{{- else if and .Values.tls.secretName .Values.tls.certManager.enabled }}
{{- fail "set only one of tls.secretName and tls.certManager.enabled" }}
{{- else if .Values.tls.secretName }}secret
{{- else if .Values.tls.certManager.enabled }}cert-manager
{{- else if .Values.tls.enabled }}mirror
{{- end }}
{{- end }}

{{/* The Secret with a certificate that the mirror does not make itself. Nothing if there is none. */}}
{{- define "imgcompat.tlsSecret" -}}
{{- $source := include "imgcompat.tlsSource" . }}
{{- if eq $source "secret" }}{{ .Values.tls.secretName }}
{{- else if eq $source "cert-manager" }}{{ include "imgcompat.name" . }}-certificate
{{- end }}
{{- end }}

{{/* A load balancer may get a public address, so there is one only where a value shows that it is needed. */}}
{{- define "imgcompat.serviceType" -}}
{{- $needsBalancer := or .Values.nodeConfig.windows.enabled .Values.nodeConfig.mirrorUrl .Values.service.loadBalancerIP }}
{{- .Values.service.type | default (ternary "ClusterIP" "LoadBalancer" (not $needsBalancer)) }}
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

{{/* Takes a value's name and a size, in the mirror's spelling or in that of Kubernetes. Gives it in MiB. */}}
{{- define "imgcompat.mebibytes" -}}
{{- $size := last . | toString | lower | nospace | trimSuffix "b" }}
{{- $number := regexFind "^[0-9.]+(e[+]?[0-9]+)?" $size }}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 }}
{{- $unit := get $units (trimPrefix $number $size) }}
{{- if not (and $number $unit) }}{{ fail (printf "%s must be a size such as 50Gi or 500M" (first .)) }}{{ end }}
{{- divf (mulf $number $unit) 1048576 | ceil | int64 }}
{{- end }}

{{/* cache.size, with a tenth more for whole blocks and 256 MiB for the journal. */}}
{{- define "imgcompat.cacheVolumeLimit" -}}
{{- mulf (include "imgcompat.mebibytes" (list "cache.size" .Values.cache.size)) 1.1 | ceil | int64 | add 256 }}Mi
{{- end }}

{{/* cache.size, or nine tenths of the claim if that is less. Some volumes would let the mirror write past their size. */}}
{{- define "imgcompat.cacheSize" -}}
{{- $size := .Values.cache.size }}
{{- if .Values.cache.persistence.enabled }}
{{- $room := div (mul 9 (include "imgcompat.mebibytes" (list "cache.persistence.size" .Values.cache.persistence.size))) 10 }}
{{- if lt $room (include "imgcompat.mebibytes" (list "cache.size" $size) | int64) }}{{ $size = printf "%dMiB" $room }}{{ end }}
{{- end }}
{{- toJson $size }}
{{- end }}

{{- define "imgcompat.config" -}}
[serve]
cluster = true
admin-listen = "0.0.0.0:9090"
local-page = {{ not .Values.openPages }}
secret-file = "/etc/imgcompat/{{ if .Values.existingSecret }}secret{{ else }}keys{{ end }}/secret"
cache-size = {{ include "imgcompat.cacheSize" . }}
steer = {{ .Values.steer | toJson }}
enforce = {{ .Values.enforce }}
foreign-layer-hosts = {{ .Values.foreignLayerHosts | default list | toJson }}
clients.allow = {{ .Values.allowedClients | default list | toJson }}
drain-delay = {{ include "imgcompat.interval" .Values.drainDelay }}
{{- if and (hasKey .Values "tagTtl") (ne (toString .Values.tagTtl) "") }}
tag-ttl = {{ include "imgcompat.interval" .Values.tagTtl }}
{{- end }}
{{- if .Values.bucketRedirect }}
bucket-redirect = true
{{- end }}
{{- with .Values.bucket }}
bucket = {{ . | toJson }}
{{- end }}
{{- if include "imgcompat.tlsSource" . }}
{{- $folder := ternary "keys" "tls" (not (include "imgcompat.tlsSecret" .)) }}
tls.cert = "/etc/imgcompat/{{ $folder }}/tls.crt"
tls.key = "/etc/imgcompat/{{ $folder }}/tls.key"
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
