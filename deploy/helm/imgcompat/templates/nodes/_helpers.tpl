{{/* The names by which nodes know the upstreams, with commas between them. */}}
{{- define "imgcompat.registries" -}}
{{- $names := list }}
{{- range .Values.upstreams }}{{ $names = append $names (include "imgcompat.upstreamName" .) }}{{ end }}
{{- /* With no upstreams, these are what the mirror serves. */}}
{{- join "," $names | default "docker.io,mcr.microsoft.com,registry.k8s.io,ghcr.io,quay.io,gcr.io,public.ecr.aws" }}
{{- end }}

{{- define "imgcompat.mirrorUrl" -}}
{{- $url := .Values.nodeConfig.mirrorUrl }}
{{- $tlsSource := include "imgcompat.tlsSource" . }}
{{- if and (eq $tlsSource "secret") (hasPrefix "http://" $url) }}
{{- fail "tls.secretName is set, so nodeConfig.mirrorUrl must start with https://. Else every pull goes around the mirror" }}
{{- else if $tlsSource }}https://{{ regexReplaceAll "^https?://" $url "" }}
{{- else if contains "://" $url }}{{ $url }}
{{- else }}https://{{ $url }}
{{- end }}
{{- end }}

{{/* Whether nodes can be told an address. A certificate from elsewhere does not name the one that the Service will get. */}}
{{- define "imgcompat.hasAddress" -}}
{{- if or .Values.nodeConfig.mirrorUrl (and .Values.mirror.enabled (not (include "imgcompat.tlsSecret" .))) }}true{{ end }}
{{- end }}

{{/*
How a pod finds and trusts the mirror, as JSON. Takes the root, and the path at which the pod sees its own root.
  flag             Names the mirror. Left out if no address is known
  ca               The CA's file. Left out if nodes trust the mirror already, or need not
  isCaOurs         That CA was made for this mirror
  volumes, mounts  What those two need
*/}}
{{- define "imgcompat.mirrorAccess" -}}
{{- $top := last . }}
{{- with first . }}
{{- $name := include "imgcompat.name" . }}
{{- $tlsSource := include "imgcompat.tlsSource" . }}
{{- $published := dict "configMap" (dict "name" (print $name "-ca")) }}
{{- $access := dict "volumes" list "mounts" list }}
{{- $sources := dict }}
{{- if .Values.nodeConfig.mirrorUrl }}
{{- $_ := set $access "flag" (print "--mirror=" (include "imgcompat.mirrorUrl" .)) }}
{{- else if include "imgcompat.hasAddress" . }}
{{- $_ := set $access "flag" (print "--mirror-file=" $top "mirror/url") }}
{{- $_ := set $sources "mirror" $published }}
{{- end }}
{{- if eq $tlsSource "mirror" }}
{{- $_ := set $sources "ca" $published }}
{{- else if and (eq $tlsSource "cert-manager") (not .Values.tls.certManager.issuerRef) }}
{{- $items := list (dict "key" "ca.crt" "path" "ca.crt") }}
{{- $_ := set $sources "ca" (dict "secret" (dict "secretName" (include "imgcompat.tlsSecret" .) "items" $items)) }}
{{- end }}
{{- $_ := set $access "isCaOurs" (hasKey $sources "ca") }}
{{- if and .Values.nodeConfig.caCertificate (not $access.isCaOurs) }}
{{- $_ := set $sources "ca" (dict "configMap" (dict "name" (print $name "-given-ca"))) }}
{{- end }}
{{- if hasKey $sources "ca" }}{{ $_ := set $access "ca" (print $top "ca/ca.crt") }}{{ end }}
{{- range $volume, $source := $sources }}
{{- $_ := set $access "volumes" (append $access.volumes (merge (dict "name" $volume) $source)) }}
{{- $_ := set $access "mounts" (append $access.mounts (dict "name" $volume "mountPath" (print "/" $volume) "readOnly" true)) }}
{{- end }}
{{- toJson $access }}
{{- end }}
{{- end }}

{{/* An agent's command, probe and first variables. Takes the root, the program, its mirrorAccess and its own values. */}}
{{- define "imgcompat.agentProcess" -}}
{{- $root := first . }}
{{- $access := index . 2 }}
{{- $command := list (index . 1) "node-config" "--host=this" (print "--out-dir=" (last .).configPath) $access.flag }}
{{- $command = append $command (print "--upstream=" (include "imgcompat.registries" $root)) }}
{{- with $access.ca }}{{ $command = append $command (print "--copy-ca=" .) }}{{ end }}
{{- if eq (toString $root.Values.nodeConfig.force) "true" }}{{ $command = append $command "--force" }}{{ end -}}
command: {{ append $command "--watch" | toJson }}
readinessProbe:
  exec:
    command: {{ append $command "--check" | toJson }}
  periodSeconds: 5
  timeoutSeconds: 10
  failureThreshold: 2
resources: {{ (last .).resources | toJson }}
env:
  - {name: IMGCOMPAT_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  # Else it starts a thread for each of the node's cores.
  - {name: TOKIO_WORKER_THREADS, value: "1"}
{{- end }}

{{/* An agent's DaemonSet from its kind up to its pod's own settings. Takes the root and `linux` or `windows`. */}}
{{- define "imgcompat.agent" -}}
{{- $root := first . }}
{{- $os := last . }}
{{- $selector := include "imgcompat.selector" (list $root (printf "%s-nodes" $os)) }}
{{- with $root.Values.nodeConfig -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "imgcompat.metadata" (list $root (printf "-%s-nodes" $os)) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  # A node that cannot reach the mirror is never ready, and must not hold up the rest.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 25%}}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      annotations: {{ .podAnnotations | default dict | toJson }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ $root.Values.imagePullSecrets | toJson }}
      nodeSelector: {{ merge (dict "kubernetes.io/os" $os) (.nodeSelector | default dict) | toJson }}
      tolerations: {{ .tolerations | toJson }}
      {{- with .priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      # It must reach the mirror as containerd does: from the node's own network, with the node's own DNS.
      hostNetwork: true
      dnsPolicy: Default
{{- end }}
{{- end }}
