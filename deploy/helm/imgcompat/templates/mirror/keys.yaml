{{- if .Values.mirror.enabled }}
{{- $name := include "imgcompat.name" . }}
# The mirror fills these two, so that every rendering is the same. The right to create cannot be limited to one name.
apiVersion: v1
kind: Secret
metadata: {{- include "imgcompat.metadata" (list . "-keys") | nindent 2 }}
---
# The mirror's URL and CA, for the nodes' agents.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "imgcompat.metadata" (list . "-ca") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services], resourceNames: [{{ $name }}], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-keys], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-ca], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if eq (toString .Values.existingSecret) $name }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $old) .Release.Name }}
---
# Up to 0.2.0 the chart made this Secret, and Helm would delete it if it were left out here.
apiVersion: v1
kind: Secret
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
data: {{ toJson $old.data }}
{{- end }}
{{- end }}
{{- end }}
