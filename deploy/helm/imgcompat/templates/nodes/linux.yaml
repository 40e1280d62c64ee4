{{- if .Values.nodeConfig.linux.enabled }}
{{- $linux := .Values.nodeConfig.linux }}
{{- $url := include "imgcompat.mirrorUrl" . }}
{{- $caVolume := include "imgcompat.caVolume" . }}
{{- $usesNodesCas := and (hasPrefix "https://" $url) (not $caVolume) $linux.trustedCaPath }}
{{- $args := list "node-config" "--host=this" "--out-dir=/certs.d" (print "--mirror=" $url) (print "--upstream=" (include "imgcompat.registries" .)) }}
{{- if $caVolume }}{{ $args = append $args "--copy-ca=/ca/ca.crt" }}{{ end }}
{{- if .Values.nodeConfig.force }}{{ $args = append $args "--force" }}{{ end }}
{{ include "imgcompat.agent" (list . "linux") }}
      securityContext:
        # The folder on the node belongs to root.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          {{- include "imgcompat.image" . | nindent 10 }}
          args: {{ append $args "--watch" | toJson }}
          env:
            - {name: IMGCOMPAT_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Else it starts a thread for each of the node's cores.
            - {name: TOKIO_WORKER_THREADS, value: "1"}
            {{- if $usesNodesCas }}
            - {name: SSL_CERT_DIR, value: /node-ca}
            {{- end }}
          readinessProbe:
            exec:
              command: {{ concat (list "imgcompat") $args (list "--check") | toJson }}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 2
          resources: {{ $linux.resources | toJson }}
          securityContext: {{- include "imgcompat.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: certs, mountPath: /certs.d}
            {{- if $caVolume }}
            - {name: ca, mountPath: /ca, readOnly: true}
            {{- else if $usesNodesCas }}
            - {name: node-ca, mountPath: /node-ca, readOnly: true}
            {{- end }}
      volumes:
        - {name: certs, hostPath: {path: {{ $linux.configPath | quote }}, type: DirectoryOrCreate}}
        {{- if $caVolume }}
        - {{ $caVolume }}
        {{- else if $usesNodesCas }}
        - {name: node-ca, hostPath: {path: {{ $linux.trustedCaPath | quote }}}}
        {{- end }}
{{- end }}
