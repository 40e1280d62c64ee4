{{- if and .Values.mirror.enabled .Values.upgradeCheck.enabled }}
# A StatefulSet stops its old pod before it starts the new one. So a bad setting or image has to be found first.
apiVersion: batch/v1
kind: Job
metadata: {{- include "imgcompat.metadata" (list . "-upgrade-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 280
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # A mesh's sidecar would keep the pod from ever finishing.
      labels: {{- include "imgcompat.selector" (list . "upgrade-check") | nindent 8 }}
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
        # The settings travel with the pod, so that a failed check leaves no other object behind.
        imgcompat/config: {{ include "imgcompat.config" . | toJson }}
    spec:
      {{- include "imgcompat.checkPodSpec" . | nindent 6 }}
      containers:
        - name: check
          {{- include "imgcompat.checkContainer" . | nindent 10 }}
          args: [serve, --check, --config, /config/imgcompat.toml]
          # A variable's Secret may be one that this upgrade creates.
          {{- $literal := list }}
          {{- range .Values.env }}{{ if and .value (not (contains "$(" (toString .value))) }}{{ $literal = append $literal . }}{{ end }}{{ end }}
          env: {{ toJson $literal }}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes:
        - name: config
          downwardAPI:
            items: [{path: imgcompat.toml, fieldRef: {fieldPath: "metadata.annotations['imgcompat/config']"}}]
{{- end }}
