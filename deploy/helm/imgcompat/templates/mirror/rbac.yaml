{{- if .Values.mirror.enabled }}
{{- $name := include "imgcompat.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
  {{- include "imgcompat.accountAnnotations" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}
  labels: {{- include "imgcompat.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if .Values.rbac.audit }}
  - {apiGroups: [""], resources: [namespaces, pods, replicationcontrollers, serviceaccounts], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [keda.sh], resources: [scaledjobs], verbs: [list]}
  - apiGroups: [argoproj.io]
    resources: [rollouts, workflows, cronworkflows, workflowtemplates, clusterworkflowtemplates]
    verbs: [list]
  - {apiGroups: [karpenter.sh, karpenter.k8s.aws], resources: [nodepools, ec2nodeclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  {{- end }}
  {{- if .Values.rbac.readPullSecrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}
  labels: {{- include "imgcompat.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Namespace }}-{{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
