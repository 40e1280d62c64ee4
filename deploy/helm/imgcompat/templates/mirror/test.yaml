{{- if or .Values.mirror.enabled .Values.nodeConfig.mirrorUrl }}
{{- $access := include "imgcompat.mirrorAccess" (list . "/") | fromJson }}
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
        {{- if $access.flag }}
        - {{ toJson $access.flag }}
        {{- with $access.ca }}
        - --ca={{ . }}
        {{- end }}
      volumeMounts: {{ toJson $access.mounts }}
  volumes: {{ toJson $access.volumes }}
        {{- else }}
        - --mirror=http://{{ include "imgcompat.name" . }}-admin:9090
        {{- end }}
{{- end }}
