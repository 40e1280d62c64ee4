{{- if .Values.nodeConfig.windows.enabled }}
{{- $windows := .Values.nodeConfig.windows }}
{{- if not (include "imgcompat.hasAddress" .) }}
{{- fail "set nodeConfig.mirrorUrl to the mirror's address as nodes reach it" }}
{{- end }}
{{- if contains "host-process-containers-base-image" (toString $windows.image) }}
{{- fail "nodeConfig.windows.image must hold imgcompat.exe. Build it from the Dockerfile, or leave it empty to use `image`" }}
{{- end }}
{{- /* The runtime puts the container's own folder in place of this variable. */}}
{{- $top := "%CONTAINER_SANDBOX_MOUNT_POINT%\\" }}
{{- $access := include "imgcompat.mirrorAccess" (list . $top) | fromJson }}
{{ include "imgcompat.agent" (list . "windows") }}
      securityContext:
        windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}
      containers:
        - name: agent
          {{- if $windows.image }}
          image: {{ quote $windows.image }}
          {{- else }}
          {{- include "imgcompat.image" . | nindent 10 }}
          {{- end }}
          {{- include "imgcompat.agentProcess" (list . (print $top "imgcompat.exe") $access $windows) | nindent 10 }}
          volumeMounts: {{ toJson $access.mounts }}
      volumes: {{ toJson $access.volumes }}
{{- end }}
