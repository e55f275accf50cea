{{- range $service := list "dispatcher" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tfleet.metadata" (list $ $service) | nindent 2 }}
spec:
  maxUnavailable: {{ (get $.Values $service).maxUnavailable }}
  # While RabbitMQ or Redis is unreachable no pod is ready, and nodes must still be able to drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tfleet.selector" (list $ $service) | nindent 6 }}
{{- end }}
