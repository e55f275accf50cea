image:
  # Required: where you have pushed deploy/image, or where a release has.
  repository: ""
  # The chart's appVersion unless set.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the text of tfleet.toml, as in `--set-file config=tfleet.toml`. Running pods take up a
# change to it. The chart itself sets the listeners, the two URLs and what is under `worker` below.
config: ""
# Further files beside it, by name, such as a policy's rules or a certificate to trust.
files: {}

dispatcher:
  replicas: 2
  # Required: a Secret with the keys broker-url and redis-url. Each key of it is a file in
  # /run/secrets/tfleet, so `config` can name others.
  secret: tfleet-dispatcher
  serviceAccount:
    # `false` takes one that exists, by `name`.
    create: true
    name: ""
    # For IRSA, eks.amazonaws.com/role-arn. EKS Pod Identity needs none.
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  maxUnavailable: 1
  env: []
  podAnnotations: {}
  podLabels: {}
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  # Unless KEDA sets it.
  replicas: 2
  concurrency: 4
  # A pod has the sum of these two to stop, and 30 seconds more to save its states.
  drainSeconds: 300
  interruptGraceSeconds: 60
  # A state that the bucket has refused is kept here, so it should outlive the pod.
  persistence:
    enabled: true
    size: 5Gi
    storageClassName: ""
  secret: tfleet-worker
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 4Gi}
  maxUnavailable: 1
  env: []
  podAnnotations: {}
  podLabels: {}
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Keeps a place on a worker for each job that runs or waits. Needs KEDA, and a Prometheus that
# scrapes the dispatchers.
keda:
  enabled: false
  prometheus: http://prometheus-operated.monitoring:9090
  # The name of a TriggerAuthentication, if Prometheus asks for one.
  authentication: ""
  # What that holds: bearer, basic, tls or custom, or several with commas.
  authModes: bearer
  # Not 0: workers also archive the history, and refill an emptied ledger.
  minReplicas: 1
  maxReplicas: 16
  scaleDownAfterSeconds: 600

ingress:
  enabled: false
  className: ""
  host: ""
  # Turn it off only where something in front of the ingress ends TLS.
  tls: true
  # With none, the controller uses its default certificate.
  tlsSecret: ""
  annotations: {}

monitoring:
  # These two need the Prometheus operator, which may select them by `labels`.
  podMonitor: false
  alerts: false
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  grafana: false
