{{- if .Values.operator.enabled }}
{{- $name := printf "%s-operator" (include "imgcompat.name" .) }}
{{- $clusterName := include "imgcompat.operatorClusterName" . }}
{{- $makesCertificate := not .Values.operator.certManager.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
  {{- include "imgcompat.accountAnnotations" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels: {{- include "imgcompat.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces, pods, replicationcontrollers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledjobs], verbs: [list, watch]}
  - apiGroups: [argoproj.io]
    resources: [rollouts, workflows, cronworkflows, workflowtemplates, clusterworkflowtemplates]
    verbs: [list, watch]
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch, list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $clusterName }}]
    verbs: [get, update]
  {{- if .Values.rbac.readPullSecrets }}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels: {{- include "imgcompat.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if $makesCertificate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- end }}
