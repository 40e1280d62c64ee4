{{- if or .Values.mirror.enabled .Values.nodeConfig.mirrorUrl }}
{{- $caVolume := and .Values.nodeConfig.mirrorUrl (include "imgcompat.caVolume" .) }}
# `helm test` asks whether the mirror is ready: at the nodes' address and with their CA, if that address is known.
apiVersion: v1
kind: Pod
metadata: {{- include "imgcompat.metadata" (list . "-test") | nindent 2 }}
    sidecar.istio.io/inject: "false"
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
    linkerd.io/inject: disabled
spec:
  {{- include "imgcompat.checkPodSpec" . | nindent 2 }}
  containers:
    - name: test
      {{- include "imgcompat.checkContainer" . | nindent 6 }}
      args:
        - node-config
        - --check
        {{- if .Values.nodeConfig.mirrorUrl }}
        - --mirror={{ include "imgcompat.mirrorUrl" . }}
        {{- else }}
        - --mirror=http://{{ include "imgcompat.name" . }}-admin:9090
        {{- end }}
  {{- if $caVolume }}
        - --ca=/ca/ca.crt
      volumeMounts: [{name: ca, mountPath: /ca}]
  volumes: [{{ $caVolume }}]
  {{- end }}
{{- end }}
