{{- define "imgcompat.name" -}}
{{- if contains "imgcompat" .Release.Name }}{{ .Release.Name | trunc 44 | trimSuffix "-" }}
{{- else }}{{ printf "%s-imgcompat" .Release.Name | trunc 44 | trimSuffix "-" }}{{ end -}}
{{- end }}

{{/* These are in selectors, which cannot change in an upgrade. */}}
{{- define "imgcompat.labels" -}}
app.kubernetes.io/name: imgcompat
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "imgcompat.selector" -}}
{{ include "imgcompat.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and what follows the release's name. */}}
{{- define "imgcompat.metadata" -}}
name: {{ include "imgcompat.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "imgcompat.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "imgcompat.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"") | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* For the pods that need no more than an ordinary user's rights. */}}
{{- define "imgcompat.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "imgcompat.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* Of the mirror's and the operator's ServiceAccount. */}}
{{- define "imgcompat.accountAnnotations" -}}
annotations:
  {{- with .Values.workloadIdentity.azureClientId }}
  azure.workload.identity/client-id: {{ . | quote }}
  {{- end }}
  {{- with .Values.workloadIdentity.awsRoleArn }}
  eks.amazonaws.com/role-arn: {{ . | quote }}
  {{- end }}
  {{- with .Values.serviceAccountAnnotations }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* A NetworkPolicy's rule for the port of the page and the metrics. */}}
{{- define "imgcompat.adminIngress" -}}
- ports: [{port: 9090}]
  from:
    - podSelector: {}
    {{- with .Values.networkPolicy.adminNamespaces }}
    - namespaceSelector:
        matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    {{- end }}
    {{- with .Values.networkPolicy.adminFrom }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{/* Takes a selector, and spreads its pods over nodes and zones where that is possible. */}}
{{- define "imgcompat.spread" -}}
{{- $selector := . }}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
- maxSkew: 1
  topologyKey: {{ . }}
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}

{{/* The pod of a check that runs once, up to its containers. */}}
{{- define "imgcompat.checkPodSpec" -}}
restartPolicy: Never
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ .Values.imagePullSecrets | toJson }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toJson }}
tolerations: {{ .Values.tolerations | toJson }}
securityContext: {{- include "imgcompat.podSecurity" . | nindent 2 }}
{{- end }}

{{- define "imgcompat.checkContainer" -}}
{{ include "imgcompat.image" . }}
resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 128Mi}}
securityContext: {{- include "imgcompat.containerSecurity" . | nindent 2 }}
{{- end }}

{{/* The name by which images know one of `upstreams`. */}}
{{- define "imgcompat.upstreamName" -}}
{{ .name | default (include "imgcompat.authority" .url) }}
{{- end }}

{{/* A URL's host and port. */}}
{{- define "imgcompat.authority" -}}
{{ regexReplaceAll "^[a-z]+://|/.*$" . "" }}
{{- end }}
