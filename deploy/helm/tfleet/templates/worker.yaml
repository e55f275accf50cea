{{- $which := list . "worker" -}}
{{- $worker := .Values.worker -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "tfleet.metadata" $which | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ $worker.replicas }}
  {{- end }}
  serviceName: {{ include "tfleet.name" . }}-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "tfleet.selector" $which | nindent 6 }}
  template:
    {{- $settings := dict
      "TFLEET_WORKER_LISTEN" "0.0.0.0:8641"
      "TFLEET_WORKER_API_ADDRESS" (printf "%s-dispatcher:8640" (include "tfleet.name" .))
      "TFLEET_WORKER_CONCURRENCY" (int $worker.concurrency)
      "TFLEET_WORKER_DRAIN" (printf "%ds" (int $worker.drainSeconds))
      "TFLEET_TERRAFORM_INTERRUPT_GRACE" (printf "%ds" (int $worker.interruptGraceSeconds))
    }}
    {{- $grace := add $worker.drainSeconds $worker.interruptGraceSeconds 30 }}
    {{- include "tfleet.pod" (dict "root" . "service" "worker" "port" 8641 "grace" $grace "settings" $settings "data" $worker.persistence.enabled) | nindent 4 }}
  {{- if $worker.persistence.enabled }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $worker.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $worker.persistence.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "tfleet.metadata" $which | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "tfleet.selector" $which | nindent 4 }}
  ports:
    - {name: http, port: 8641, targetPort: http}
