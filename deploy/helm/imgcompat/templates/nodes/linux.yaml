{{- if and .Values.nodeConfig.linux.enabled (include "imgcompat.hasAddress" .) }}
{{- $linux := .Values.nodeConfig.linux }}
{{- $access := include "imgcompat.mirrorAccess" (list . "/") | fromJson }}
{{- $usesNodesCas := and (contains "https://" $access.flag) (not $access.isCaOurs) $linux.trustedCaPath }}
{{- /* config.toml lies there, and tells whether containerd reads the folder. Any other parent is none of our business. */}}
{{- $home := clean $linux.configPath | dir }}
{{- $seesHome := eq (base $home) "containerd" }}
{{ include "imgcompat.agent" (list . "linux") }}
      securityContext:
        # The folder on the node belongs to root.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          {{- include "imgcompat.image" . | nindent 10 }}
          {{- include "imgcompat.agentProcess" (list . "imgcompat" $access $linux) | nindent 10 }}
            {{- if $usesNodesCas }}
            - {name: SSL_CERT_DIR, value: /node-ca}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # To change a hosts.toml that has another owner, and to leave it theirs.
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
          volumeMounts:
            {{- if $seesHome }}
            - {name: containerd, mountPath: {{ quote $home }}, readOnly: true}
            {{- end }}
            - {name: certs, mountPath: {{ quote $linux.configPath }}}
            {{- range $access.mounts }}
            - {{ toJson . }}
            {{- end }}
            {{- if $usesNodesCas }}
            - {name: node-ca, mountPath: /node-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- if $seesHome }}
        - {name: containerd, hostPath: {path: {{ quote $home }}, type: DirectoryOrCreate}}
        {{- end }}
        - {name: certs, hostPath: {path: {{ quote $linux.configPath }}, type: DirectoryOrCreate}}
        {{- range $access.volumes }}
        - {{ toJson . }}
        {{- end }}
        {{- if $usesNodesCas }}
        - {name: node-ca, hostPath: {path: {{ quote $linux.trustedCaPath }}}}
        {{- end }}
{{- end }}
