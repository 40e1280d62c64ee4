{{- if .Values.operator.enabled }}
{{- $name := printf "%s-operator" (include "imgcompat.name" .) }}
{{- $selector := include "imgcompat.selector" (list . "operator") }}
{{- $operator := .Values.operator }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
data: {{- include "imgcompat.operatorFiles" . | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
spec:
  replicas: {{ $operator.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) (dict "imgcompat/skip" "true") ($operator.podLabels | default dict) | toYaml | nindent 8 }}
        {{- if .Values.workloadIdentity.azureClientId }}
        azure.workload.identity/use: "true"
        {{- end }}
      annotations:
        checksum/config: {{ include "imgcompat.operatorFiles" . | sha256sum }}
        {{- with $operator.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      imagePullSecrets: {{ .Values.imagePullSecrets | toJson }}
      {{- with $operator.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") ($operator.nodeSelector | default dict) | toJson }}
      tolerations: {{ $operator.tolerations | default list | toJson }}
      topologySpreadConstraints:
        {{- include "imgcompat.spread" $selector | trim | nindent 8 }}
      securityContext: {{- include "imgcompat.podSecurity" . | nindent 8 }}
      containers:
        - name: operator
          {{- include "imgcompat.image" . | nindent 10 }}
          args: {{ include "imgcompat.operatorArgs" . }}
          env: {{ $operator.env | default list | toJson }}
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ $operator.resources | toJson }}
          securityContext: {{- include "imgcompat.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/imgcompat/config, readOnly: true}
            {{- if $operator.certManager.enabled }}
            - {name: tls, mountPath: /etc/imgcompat/tls, readOnly: true}
            {{- end }}
            {{- if .Values.ownIdentitySecret }}
            - {name: login, mountPath: /etc/imgcompat/login, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if $operator.certManager.enabled }}
        - {name: tls, secret: {secretName: {{ $name }}-certificate}}
        {{- end }}
        {{- with .Values.ownIdentitySecret }}
        - {name: login, secret: {secretName: {{ . }}}}
        {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "imgcompat.metadata" (list . "-operator") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
