{{- if .Values.nodeConfig.windows.enabled }}
{{- $windows := .Values.nodeConfig.windows }}
{{- $caVolume := include "imgcompat.caVolume" . }}
{{- /* The runtime puts the container's own folder in place of this variable. */}}
{{- $script := list "powershell.exe" "-NoProfile" "-NonInteractive" "-ExecutionPolicy" "Bypass" "-File" "%CONTAINER_SANDBOX_MOUNT_POINT%\\script\\agent.ps1" }}
{{ include "imgcompat.agent" (list . "windows") }}
      securityContext:
        windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}
      containers:
        - name: agent
          image: {{ $windows.image }}
          command: {{ toJson $script }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: MIRROR_URL, value: {{ include "imgcompat.mirrorUrl" . | toJson }}}
            - {name: REGISTRIES, value: {{ include "imgcompat.registries" . | toJson }}}
            - {name: CONFIG_PATH, value: {{ $windows.configPath | toJson }}}
            - {name: FORCE, value: {{ .Values.nodeConfig.force | quote }}}
            {{- if $caVolume }}
            - {name: CA_FILE, value: ca/ca.crt}
            {{- end }}
          lifecycle:
            preStop:
              exec:
                command: {{ append $script "-Stop" | toJson }}
          readinessProbe:
            exec:
              command: [cmd.exe, /c, type, '%CONTAINER_SANDBOX_MOUNT_POINT%\ready']
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 1
          resources: {{ $windows.resources | toJson }}
          volumeMounts:
            - {name: script, mountPath: /script}
            {{- if $caVolume }}
            - {name: ca, mountPath: /ca}
            {{- end }}
      volumes:
        - {name: script, configMap: {name: {{ include "imgcompat.name" . }}-windows-nodes}}
        {{- with $caVolume }}
        - {{ . }}
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "imgcompat.metadata" (list . "-windows-nodes") | nindent 2 }}
data:
  agent.ps1: {{ .Files.Get "files/agent.ps1" | toJson }}
{{- end }}
