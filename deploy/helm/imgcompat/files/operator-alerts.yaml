# Prometheus reads this file as it is. No alert is critical, since pods are created without the operator too.
groups:
  - name: imgcompat-operator
    rules:
      - alert: ImgcompatWorkloadFailing
        expr: >-
          max by (namespace, kind, name, code) (imgcompat_operator_workload_failing) == 1
          unless on (namespace, kind, name) imgcompat_operator_workload_placed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A workload can land on nodes where its images do not run.
          description: The Event on {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has the remedy.
      - alert: ImgcompatImagesUnreadable
        expr: max by (cause) (imgcompat_operator_unreadable_workloads) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator cannot read some images, so it does not protect their pods.
          description: The cause is {{ $labels.cause }}. Each Event with the reason ImageUnreadable names the setting.
      - alert: ImgcompatOperatorDown
        expr: absent(imgcompat_operator_ready == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of the operator is ready.
          description: Pods are created unplaced, and nothing is audited. Look at the operator's pods.
      - alert: ImgcompatPodsUnseen
        expr: max(increase(imgcompat_operator_unseen_pods_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods were created without passing the webhook.
          description: The API server cannot reach the operator's port 8443, or does not trust its certificate.
      - alert: ImgcompatOperatorCertificateExpiring
        expr: (imgcompat_operator_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate ends within 14 days.
          description: It should have been renewed by now. See the operator's log, or cert-manager's.
      - alert: ImgcompatOperatorWatchFailing
        expr: imgcompat_operator_failing_watches > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator is missing changes in the cluster.
          description: Its page names the kinds of object, and its log says why.
