{{- if .Values.mirror.enabled }}
{{- $name := include "imgcompat.name" . }}
{{- $selector := include "imgcompat.selector" (list . "mirror") }}
{{- $tlsSource := include "imgcompat.tlsSource" . }}
{{- $tlsSecret := include "imgcompat.tlsSecret" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "imgcompat.metadata" (list . "") | nindent 2 }}
spec:
  serviceName: {{ $name }}-admin
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
        {{- if .Values.workloadIdentity.azureClientId }}
        azure.workload.identity/use: "true"
        {{- end }}
      annotations:
        checksum/config: {{ include "imgcompat.configFiles" . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      imagePullSecrets: {{ .Values.imagePullSecrets | toJson }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toJson }}
      tolerations: {{ .Values.tolerations | toJson }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- if .Values.topologySpreadConstraints }}
        {{- toYaml .Values.topologySpreadConstraints | nindent 8 }}
        {{- else }}
        {{- include "imgcompat.spread" $selector | trim | nindent 8 }}
        {{- end }}
      securityContext: {{- include "imgcompat.podSecurity" . | nindent 8 }}
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: mirror
          {{- include "imgcompat.image" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/imgcompat/config/imgcompat.toml
            - --keys-dir=/etc/imgcompat/keys
            - --service={{ $name }}
            {{- if eq $tlsSource "mirror" }}
            {{- $hosts := include "imgcompat.tlsHosts" . | fromJson }}
            {{- range concat $hosts.names $hosts.addresses }}
            - {{ print "--tls-host=" . | toJson }}
            {{- end }}
            {{- end }}
          env: {{ include "imgcompat.mirrorEnv" . }}
          ports:
            - {name: registry, containerPort: 5000}
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 150
          # On the admin port, so that a mirror at its limit of connections is not restarted.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: registry, scheme: {{ if $tlsSource }}HTTPS{{ else }}HTTP{{ end }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ .Values.resources | toJson }}
          securityContext: {{- include "imgcompat.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/imgcompat}
            - {name: config, mountPath: /etc/imgcompat/config, readOnly: true}
            - {name: keys, mountPath: /etc/imgcompat/keys}
            {{- if .Values.existingSecret }}
            - {name: secret, mountPath: /etc/imgcompat/secret, readOnly: true}
            {{- end }}
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /etc/imgcompat/tls, readOnly: true}
            {{- end }}
            {{- if .Values.ownIdentitySecret }}
            - {name: login, mountPath: /etc/imgcompat/login, readOnly: true}
            {{- end }}
            {{- if .Values.extraCaCertificates }}
            - {name: extra-ca, mountPath: /etc/imgcompat/ca, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: keys, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        {{- with .Values.existingSecret }}
        - {name: secret, secret: {secretName: {{ . }}}}
        {{- end }}
        {{- with $tlsSecret }}
        - {name: tls, secret: {secretName: {{ . }}}}
        {{- end }}
        {{- with .Values.ownIdentitySecret }}
        - {name: login, secret: {secretName: {{ . }}}}
        {{- end }}
        {{- if .Values.extraCaCertificates }}
        - {name: extra-ca, configMap: {name: {{ $name }}, items: [{key: extra-ca.pem, path: extra-ca.pem}]}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- if not .Values.cache.persistence.enabled }}
        - {name: cache, emptyDir: {sizeLimit: {{ include "imgcompat.cacheVolumeLimit" . }}}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.cache.persistence.size }}}}
        {{- with .Values.cache.persistence.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
  {{- end }}
{{- end }}
