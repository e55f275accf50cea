# Prometheus rules for a fleet. The runbook in docs/operations.md says more about each cause.
# Every dispatcher reports the same ledger, hence `max`. Fleets are told apart by `namespace`.
groups:
  - name: tfleet
    rules:
      - alert: TfleetNoDispatcher
        expr: |
          max by (namespace) (max_over_time(tfleet_workers[1d])) unless max by (namespace) (tfleet_workers)
          or absent_over_time(tfleet_workers[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No dispatcher reports on the ledger, so no event is being taken in.
          description: A dispatcher's /readyz names what is unreachable.

      - alert: TfleetNoWorkers
        expr: max by (namespace) (tfleet_workers) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is up, so nothing is being applied.
          description: Read a worker's log, or run `tfleet doctor` where it runs.

      - alert: TfleetBacklogOld
        expr: max by (namespace) (tfleet_backlog_age_seconds) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job has waited {{ $value | humanizeDuration }} to start.
          description: Add workers if all are busy. If not, an account is backing off or is at its max_concurrent_runs.

      - alert: TfleetEventsNotTaken
        expr: max by (namespace) (tfleet_queue_messages{queue="tfleet.events"}) > 0 unless on (namespace) sum by (namespace) (rate(tfleet_events_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Events wait in RabbitMQ, and no dispatcher is taking any.
          description: Read the dispatchers' logs. Redis may be refusing writes.

      - alert: TfleetRunsFailing
        expr: |
          sum by (namespace, family) (increase(tfleet_runs_total{status="failed"}[30m])) >= 3
          and
          sum by (namespace, family) (increase(tfleet_runs_total{status="failed"}[30m]))
            / sum by (namespace, family) (increase(tfleet_runs_total[30m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of {{ $labels.family }} runs are failing.
          description: The dashboard lists the failed stacks with their reasons.

      - alert: TfleetStacksFailed
        expr: max by (namespace) (tfleet_stacks{status="failed"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The last run of {{ $value }} stack(s) failed, and nothing will try again by itself.
          description: Mend the cause, and send the resource again.

      - alert: TfleetLeasesLost
        expr: |
          sum by (namespace) (increase(tfleet_leases_lost_total[30m])) >= 3
          or sum by (namespace) (increase(tfleet_leases_lapsed_total[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Runs keep losing their leases.
          description: Workers are stalling or being killed, or Redis is slow. Look at their load and memory.

      - alert: TfleetDrift
        expr: max by (namespace) (tfleet_drifted_stacks) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: AWS has differed from the desired state of {{ $value }} stack(s) for hours.
          description: Declare the change, or undo it with `tfleet reconcile --repair`.

      - alert: TfleetApprovalsWaiting
        expr: max by (namespace) (tfleet_waiting_approvals) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: Plans have awaited a decision for hours, {{ $value }} at present.
          description: Approve or reject them on the dashboard.

      - alert: TfleetDeadLetters
        expr: max by (namespace) (tfleet_queue_messages{queue="tfleet.dead"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A publisher has sent {{ $value }} message(s) that are not events.
          description: See `tfleet dead list`.

      - alert: TfleetConfigurationRefused
        expr: tfleet_config_refused > 0
        labels: {severity: warning}
        annotations:
          summary: A changed configuration was refused by {{ $labels.instance }}.
          description: The old one stays active, but a restart would fail. The log has the line at fault.
