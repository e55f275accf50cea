kind: module
name: alerts
account: prod
spec:
  source: ../modules/alerts
  variables:
    name: alerts
