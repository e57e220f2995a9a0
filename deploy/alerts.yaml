# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: tailrace
    rules:
      - alert: TailraceDown
        # A connector that is retired on purpose goes on firing for a day.
        expr: |
          count by (connector) (max_over_time(tailrace_ready[1d])) unless count by (connector) (tailrace_ready)
            or absent_over_time(tailrace_ready[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of the bridge {{ $labels.connector }} can be scraped.

      - alert: TailraceNotReady
        expr: tailrace_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not making progress, and its /readyz says why."

      - alert: TailraceWorkerUnowned
        expr: max by (connector, worker) (tailrace_worker_state{state="down"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance holds the worker {{ $labels.worker }}.

      - alert: TailraceCollectionParked
        expr: max by (connector, collection, reason) (tailrace_parked)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.collection }} is parked ({{ $labels.reason }}), and `tailrace status` gives the remedy."

      - alert: TailraceOplogRunningOut
        # The position is in the older half of the oplog.
        expr: |
          min by (connector) (tailrace_oplog_headroom_seconds < tailrace_lag_seconds and tailrace_lag_seconds > 60)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.connector }} loses history in about {{ $value | humanizeDuration }} unless it catches up."

      - alert: TailraceLagging
        expr: |
          max by (connector) (tailrace_lag_seconds unless on (connector, collection) tailrace_parked) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is {{ $value | humanizeDuration }} behind."

      - alert: TailraceDeadLetters
        # Unlike a counter's increase, this also sees one from before the first scrape.
        expr: time() - max by (connector, collection) (tailrace_last_dead_letter_timestamp_seconds > 0) < 3600
        labels: {severity: warning}
        annotations:
          summary: "Consumers of {{ $labels.collection }} lack a change, and `tailrace dead-letters` says why."

      - alert: TailraceSettingsRefused
        expr: max by (connector) (tailrace_settings_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has refused its new settings, and would not start with them. `tailrace status` says why."

      - alert: TailraceOplogShort
        # Longer than the threshold, so that a new replica set outgrows it in silence.
        expr: min by (connector) (tailrace_oplog_headroom_seconds + tailrace_lag_seconds) < 2 * 3600
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: The oplog that {{ $labels.connector }} reads holds only {{ $value | humanizeDuration }}.

      - alert: TailraceRetrying
        expr: sum by (connector) (rate(tailrace_retries_total[5m]) + rate(tailrace_cursor_reopens_total[5m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} keeps retrying requests or reopening cursors."
