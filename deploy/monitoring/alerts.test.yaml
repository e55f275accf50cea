# promtool test rules deploy/monitoring/alerts.test.yaml
# Each case has a fleet that is in trouble and one that is nearly so, and lists all that fires.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a fleet whose dispatchers have all gone, beside one that has lost one of two
    interval: 1m
    input_series:
      - {series: 'tfleet_workers{namespace="bad",pod="a"}', values: 2x10 stale}
      - {series: 'tfleet_workers{namespace="good",pod="a"}', values: 2x10 stale}
      - {series: 'tfleet_workers{namespace="good",pod="b"}', values: 2x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, namespace) (ALERTS{alertstate="firing"})', eval_time: 14m}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TfleetNoDispatcher",namespace="bad"}', value: 1}]

  - name: no dispatcher has ever been scraped
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TfleetNoDispatcher"}', value: 1}]

  - name: no workers, for longer than a restart takes
    interval: 1m
    input_series:
      - {series: 'tfleet_workers{namespace="bad"}', values: 0x10}
      - {series: 'tfleet_workers{namespace="good"}', values: 1x6 0x3}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TfleetNoWorkers",namespace="bad"}', value: 1}]

  - name: an old backlog is one alert, however many dispatchers report it
    interval: 1m
    input_series:
      - &up {series: tfleet_workers, values: 1x500}
      - {series: 'tfleet_backlog_age_seconds{namespace="bad",pod="a"}', values: 0+60x30}
      - {series: 'tfleet_backlog_age_seconds{namespace="bad",pod="b"}', values: 0+60x30}
      - {series: 'tfleet_backlog_age_seconds{namespace="good"}', values: 600x30}
    alert_rule_test:
      - alertname: TfleetBacklogOld
        eval_time: 30m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A job has waited 30m 0s to start.
              description: Add workers if all are busy. If not, an account is backing off or is at its max_concurrent_runs.

  - name: events that wait are trouble only if none is taken
    interval: 1m
    input_series:
      - *up
      - {series: 'tfleet_queue_messages{namespace="bad",queue="tfleet.events"}', values: 5x20}
      - {series: 'tfleet_events_total{namespace="bad",outcome="accepted"}', values: 9x20}
      - {series: 'tfleet_queue_messages{namespace="good",queue="tfleet.events"}', values: 500x20}
      - {series: 'tfleet_events_total{namespace="good",outcome="accepted"}', values: 0+99x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TfleetEventsNotTaken",namespace="bad"}', value: 1}]

  - name: failures count when they are both several and a large share
    interval: 1m
    input_series:
      - *up
      - {series: 'tfleet_runs_total{namespace="bad",family="iam",status="failed"}', values: 0+1x30}
      - {series: 'tfleet_runs_total{namespace="bad",family="iam",status="applied"}', values: 0+1x30}
      - {series: 'tfleet_runs_total{namespace="busy",family="iam",status="failed"}', values: 0+1x30}
      - {series: 'tfleet_runs_total{namespace="busy",family="iam",status="applied"}', values: 0+9x30}
      - {series: 'tfleet_runs_total{namespace="quiet",family="iam",status="failed"}', values: 0x5 1x24}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TfleetRunsFailing",namespace="bad"}', value: 1}]

  - name: one lost lease is routine, and several are not, whoever counts them
    interval: 1m
    input_series:
      - *up
      - {series: 'tfleet_leases_lost_total{namespace="stalling"}', values: 0x10 4x19}
      - {series: 'tfleet_leases_lapsed_total{namespace="dying"}', values: 0x10 4x19}
      - {series: 'tfleet_leases_lost_total{namespace="good"}', values: 0x10 1x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TfleetLeasesLost",namespace="dying"}', value: 1}
          - {labels: '{alertname="TfleetLeasesLost",namespace="stalling"}', value: 1}

  - name: what needs a person is raised once it has been left for a while
    interval: 1m
    input_series:
      - *up
      - {series: 'tfleet_queue_messages{queue="tfleet.dead"}', values: 1x400}
      - {series: 'tfleet_queue_messages{queue="tfleet.jobs",namespace="good"}', values: 8x400}
      - {series: 'tfleet_stacks{status="failed"}', values: 1x400}
      - {series: 'tfleet_stacks{status="applied",namespace="good"}', values: 90x400}
      - {series: tfleet_waiting_approvals, values: 1x400}
      - {series: tfleet_drifted_stacks, values: 1x400}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="TfleetDeadLetters"}', value: 1}
          - {labels: '{alertname="TfleetStacksFailed"}', value: 1}
      - expr: *firing
        eval_time: 6h30m
        exp_samples:
          - {labels: '{alertname="TfleetApprovalsWaiting"}', value: 1}
          - {labels: '{alertname="TfleetDeadLetters"}', value: 1}
          - {labels: '{alertname="TfleetDrift"}', value: 1}
          - {labels: '{alertname="TfleetStacksFailed"}', value: 1}

  - name: a refused configuration is raised until one is applied
    interval: 1m
    input_series:
      - *up
      - {series: 'tfleet_config_refused{namespace="bad"}', values: 0x10 1x120 0x30}
      - {series: 'tfleet_config_refused{namespace="good"}', values: 0x160}
    promql_expr_test:
      - expr: *firing
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="TfleetConfigurationRefused",namespace="bad"}', value: 1}
      - {expr: *firing, eval_time: 150m}
