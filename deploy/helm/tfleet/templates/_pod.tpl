{{/*
The pod of either service. Takes `root`, `service`, `port`, `grace` in seconds, `settings` for its
environment, and `data`: whether a claim of that name stands in for an empty folder.
*/}}
{{- define "tfleet.pod" -}}
{{- $own := get .root.Values .service -}}
{{- $image := .root.Values.image -}}
{{- $which := list .root .service -}}
metadata:
  labels:
    {{- include "tfleet.selector" $which | nindent 4 }}
    {{- with $own.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with $own.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "tfleet.serviceAccount" $which }}
  # Workload identity brings a token of its own, and tfleet never calls Kubernetes.
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ .grace }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: {{ .service }}
      image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $image.pullPolicy }}
      args: [{{ .service }}]
      env:
        - {name: TFLEET_BROKER_URL_FILE, value: /run/secrets/tfleet/broker-url}
        - {name: TFLEET_REDIS_URL_FILE, value: /run/secrets/tfleet/redis-url}
        {{- range $name, $value := .settings }}
        - {name: {{ $name }}, value: {{ quote $value }}}
        {{- end }}
        {{- with $own.env }}{{ toYaml . | nindent 8 }}{{ end }}
      ports:
        - {name: http, containerPort: {{ .port }}}
      # A worker's first start installs the provider.
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        failureThreshold: 150
      # Not /readyz: a restart does not bring RabbitMQ or Redis back, and would cut runs short.
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      # A dispatcher stays in its Service while RabbitMQ or Redis has trouble: people then need it to pause.
      readinessProbe:
        httpGet: {path: {{ eq .service "dispatcher" | ternary "/healthz" "/readyz" }}, port: http}
        timeoutSeconds: 3
      {{- if eq .service "dispatcher" }}
      # Requests keep coming until every proxy has heard that the pod is going.
      lifecycle:
        preStop:
          sleep: {seconds: 5}
      {{- end }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources: {{- toYaml $own.resources | nindent 8 }}
      volumeMounts:
        # With no subPath, so that a change reaches the running pod.
        - {name: config, mountPath: /etc/tfleet, readOnly: true}
        - {name: secrets, mountPath: /run/secrets/tfleet, readOnly: true}
        - {name: data, mountPath: /var/lib/tfleet}
        - {name: tmp, mountPath: /tmp}
        {{- with $own.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - name: config
      configMap: {name: {{ include "tfleet.name" .root }}}
    - name: secrets
      secret: {secretName: {{ quote $own.secret }}, defaultMode: 288} # 0440
    - {name: tmp, emptyDir: {}}
    {{- if not .data }}
    - {name: data, emptyDir: {}}
    {{- end }}
    {{- with $own.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "tfleet.selector" $which | nindent 10 }}
  {{- with $image.pullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
  {{- with get $own $key }}
  {{ $key }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
{{- end }}
