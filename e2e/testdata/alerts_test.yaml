# Cases for `promtool test rules`: each alert fires for its fault, and none for a sound bridge.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a sound bridge on a new replica set, whose pod is replaced
    interval: 1m
    input_series:
      - {series: 'tailrace_ready{connector="shop",instance="a"}', values: 1+0x10 stale}
      - {series: 'tailrace_ready{connector="shop",instance="b"}', values: _x10 0 1+0x240}
      - {series: 'tailrace_worker_state{connector="shop",worker="shop.*",state="streaming"}', values: 1+0x240}
      - {series: 'tailrace_lag_seconds{connector="shop",collection="shop.orders"}', values: 0.2+0x240}
      - {series: 'tailrace_oplog_headroom_seconds{connector="shop",collection="shop.orders"}', values: 0+60x240}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[4h])', eval_time: 4h, exp_samples: []}

  - name: every instance has gone
    interval: 1m
    input_series:
      - {series: 'tailrace_ready{connector="shop",instance="a"}', values: 1+0x5 stale}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TailraceDown"}', value: 1}]

  - name: a stalled broker, and an oplog of an hour
    interval: 1m
    input_series:
      - {series: 'tailrace_ready{connector="shop",instance="a"}', values: 0+0x60}
      - {series: 'tailrace_worker_state{connector="shop",worker="shop.users",state="down"}', values: 1+0x60}
      - {series: 'tailrace_lag_seconds{connector="shop",collection="shop.orders"}', values: 0+60x60}
      - {series: 'tailrace_oplog_headroom_seconds{connector="shop",collection="shop.orders"}', values: 3600-60x60}
      - {series: 'tailrace_retries_total{connector="shop",worker="shop.orders"}', values: 0+60x60}
      - {series: 'tailrace_cursor_reopens_total{connector="shop",worker="shop.orders"}', values: 0+0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TailraceNotReady"}', value: 1}
          - {labels: '{alertname="TailraceWorkerUnowned"}', value: 1}
          - {labels: '{alertname="TailraceLagging"}', value: 1}
          - {labels: '{alertname="TailraceRetrying"}', value: 1}
    alert_rule_test:
      - alertname: TailraceOplogRunningOut
        eval_time: 40m
        exp_alerts:
          - exp_labels: {connector: shop, severity: critical}
            exp_annotations: {summary: shop loses history in about 20m 0s unless it catches up.}

  - name: a dead letter from before the first scrape fires for an hour
    interval: 1m
    input_series:
      - {series: 'tailrace_ready{connector="shop",instance="a"}', values: 1+0x70}
      - {series: 'tailrace_last_dead_letter_timestamp_seconds{connector="shop",collection="shop.orders"}', values: _ 30+0x70}
      - {series: 'tailrace_last_dead_letter_timestamp_seconds{connector="shop",collection="shop.users"}', values: 0+0x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TailraceDeadLetters"}', value: 1}]}
      - {expr: *firing, eval_time: 65m, exp_samples: []}

  - name: a parked collection is not also lagging
    interval: 1m
    input_series:
      - {series: 'tailrace_ready{connector="shop",instance="a"}', values: 1+0x20}
      - {series: 'tailrace_parked{connector="shop",collection="shop.orders",reason="oversize"}', values: 1+0x20}
      - {series: 'tailrace_lag_seconds{connector="shop",collection="shop.orders"}', values: 0+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TailraceCollectionParked"}', value: 1}]

  - name: an oplog that stays short
    interval: 1m
    input_series:
      - {series: 'tailrace_ready{connector="shop",instance="a"}', values: 1+0x200}
      - {series: 'tailrace_lag_seconds{connector="shop",collection="shop.orders"}', values: 0+0x200}
      - {series: 'tailrace_oplog_headroom_seconds{connector="shop",collection="shop.orders"}', values: 1800+0x200}
    promql_expr_test:
      - expr: *firing
        eval_time: 190m
        exp_samples: [{labels: '{alertname="TailraceOplogShort"}', value: 1}]

  - name: settings that stay refused
    interval: 1m
    input_series:
      - {series: 'tailrace_ready{connector="shop",instance="a"}', values: 1+0x20}
      - {series: 'tailrace_settings_refused{connector="shop",instance="a"}', values: 0 1+0x10 0+0x8}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="TailraceSettingsRefused"}', value: 1}]}
      - {expr: *firing, eval_time: 15m, exp_samples: []}
