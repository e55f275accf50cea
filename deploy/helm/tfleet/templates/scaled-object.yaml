{{- if .Values.keda.enabled }}
{{- $keda := .Values.keda }}
{{- $dispatchers := printf "{namespace=%q,pod=~\"%s-dispatcher-.*\"}" .Release.Namespace (include "tfleet.name" .) -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "tfleet.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    kind: StatefulSet
    name: {{ include "tfleet.name" . }}-worker
  minReplicaCount: {{ $keda.minReplicas }}
  maxReplicaCount: {{ $keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ $keda.scaleDownAfterSeconds }}
  triggers:
    # The ledger's count. The job queue is kept short on purpose, and says little about the backlog.
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $keda.prometheus }}
        query: {{ printf "max(tfleet_backlog_jobs%s + tfleet_running_jobs%s)" $dispatchers $dispatchers | quote }}
        threshold: {{ int .Values.worker.concurrency | quote }}
        # No answer is not an empty backlog: the workers then stay as they are.
        ignoreNullValues: "false"
      {{- with $keda.authentication }}
        authModes: {{ quote $keda.authModes }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
