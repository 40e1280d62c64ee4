{{- if .Values.operator.enabled }}
{{- $name := printf "%s-operator" (include "imgcompat.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "imgcompat.operatorClusterName" . }}
  labels: {{- include "imgcompat.labels" . | nindent 4 }}
  {{- if .Values.operator.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: place.operator.imgcompat
    admissionReviewVersions: [v1]
    # The caBundle and the path are filled in later. Even a placeholder would show as drift in Argo CD.
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    # Sidecars and digests may be put in after this webhook's turn.
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: imgcompat/skip, operator: NotIn, values: ["true"]}
        {{- with include "imgcompat.excludedNamespaces" . | fromJsonArray }}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson . }}}
        {{- end }}
        # AKS appends these two to every webhook that lacks them, and Helm 4 then fails each upgrade on the conflict.
        - {key: control-plane, operator: NotIn, values: ["true"]}
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    objectSelector:
      matchExpressions:
        - {key: imgcompat/skip, operator: NotIn, values: ["true"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
{{- end }}
