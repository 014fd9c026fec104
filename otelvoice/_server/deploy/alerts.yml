# Alerts on the budget given to `otelvoice serve --budget`. A limit at p95 allows 5% of turns to be
# over it; the burn rate is the share that is, divided by that. docs/production/metrics.md has the reasons.
groups:
  - name: otelvoice
    rules:
      - record: voice:budget_over:share1m
        expr: sum by (service, limit, at) (rate(voice_budget_over_total[1m])) / sum by (service, limit, at) (rate(voice_budget_turns_total[1m]))
      - record: voice:budget_over:share5m
        expr: sum by (service, limit, at) (rate(voice_budget_over_total[5m])) / sum by (service, limit, at) (rate(voice_budget_turns_total[5m]))
      - record: voice:budget_over:share30m
        expr: sum by (service, limit, at) (rate(voice_budget_over_total[30m])) / sum by (service, limit, at) (rate(voice_budget_turns_total[30m]))
      - record: voice:budget_over:share6h
        expr: sum by (service, limit, at) (rate(voice_budget_over_total[6h])) / sum by (service, limit, at) (rate(voice_budget_turns_total[6h]))
      - record: voice:budget_allowed:share
        expr: max by (limit, at) (voice_budget_allowed_ratio)

      - record: voice:failures:share5m
        expr: sum by (service) (rate(voice_failures_total[5m])) / sum by (service) (rate(voice_turns_total[5m]))
      - record: voice:failures:share_before
        expr: sum by (service) (rate(voice_failures_total[6h] offset 15m)) / sum by (service) (rate(voice_turns_total[6h] offset 15m))

      # Each stage's mean over the last minute, less its mean over the hour up to 30 s ago.
      - record: voice:stage_duration:rise_seconds
        expr: |
          (
              sum by (service, stage) (rate(voice_stage_duration_seconds_sum[1m]))
            / sum by (service, stage) (rate(voice_stage_duration_seconds_count[1m]))
            - sum by (service, stage) (rate(voice_stage_duration_seconds_sum[1h] offset 30s))
            / sum by (service, stage) (rate(voice_stage_duration_seconds_count[1h] offset 30s))
          ) > 0.02

      # The caps matter for a limit at p50, which cannot burn at more than twice its rate.
      - alert: VoiceBudgetBurningFast
        expr: |
          voice:budget_over:share5m > on (limit, at) group_left clamp_max(6 * voice:budget_allowed:share, 0.8)
          and voice:budget_over:share1m > on (limit, at) group_left clamp_max(6 * voice:budget_allowed:share, 0.8)
          and sum by (service, limit, at) (increase(voice_budget_over_total[5m])) > 2.5
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.service }}: {{ $value | humanizePercentage }} of turns are over the limit on {{ $labels.limit }} ({{ $labels.at }})"
          stage: >-
            {{ with printf "topk(1, voice:stage_duration:rise_seconds{service=%q})" $labels.service | query }}{{ . | first | label "stage" }}{{ else }}none has risen{{ end }}

      - alert: VoiceBudgetBurningSlowly
        expr: |
          voice:budget_over:share6h > on (limit, at) group_left clamp_max(2 * voice:budget_allowed:share, 0.6)
          and voice:budget_over:share30m > on (limit, at) group_left clamp_max(2 * voice:budget_allowed:share, 0.6)
          and sum by (service, limit, at) (increase(voice_budget_over_total[6h])) > 20
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.service }}: {{ $value | humanizePercentage }} of turns are over the limit on {{ $labels.limit }} ({{ $labels.at }})"

      # These need no budget. `otelvoice_problem` is 1 while the dashboard's status is red, and it
      # also sees what a fixed threshold cannot, such as a short silence on a busy line.
      - alert: VoiceNoAnswers
        expr: |
          (
              sum by (service) (increase(voice_turns_total{status="no_reply"}[3m])) > 2.5
            and
              sum by (service) (rate(voice_turns_total{status="no_reply"}[3m]))
            / sum by (service) (rate(voice_turns_total{status=~"answered|no_reply"}[3m])) > 0.25
          ) or on () max(otelvoice_problem{kind="no_answers"}) == 1
        for: 30s
        labels:
          severity: page
        annotations:
          summary: Callers are getting no answer

      - alert: VoiceErrorsRising
        expr: |
          (
              sum by (service) (increase(voice_failures_total[5m])) > 4.5
            and voice:failures:share5m > 0.05
            unless voice:failures:share5m < 2 * voice:failures:share_before
          ) or on () max(otelvoice_problem{kind="errors"}) == 1
        for: 1m
        labels:
          severity: page
        annotations:
          summary: More turns have errors than is usual

      - alert: VoiceWaitsUnknown
        expr: max(otelvoice_problem{kind="incomplete"}) == 1
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: Many turns are incomplete, as when spans are lost, so their waits are unknown

      # Ten turns or more were due in those five minutes.
      - alert: VoiceTurnsStopped
        expr: |
          (
              sum by (service) (increase(voice_turns_total[5m])) == 0
            and sum by (service) (increase(voice_turns_total[30m] offset 5m)) > 60
          ) or on () max(otelvoice_problem{kind="silence"}) == 1
        for: 1m
        labels:
          severity: page
        annotations:
          summary: No turn has come for much longer than is usual

      - alert: VoiceIndexerStuck
        expr: |
          max(otelvoice_index_stalled_seconds) > 30 or on () max(
              min_over_time(otelvoice_index_behind_bytes[5m]) > 0
            and delta(otelvoice_index_behind_bytes[5m]) >= 0
            unless on () sum(increase(voice_turns_total[5m])) > 0
          )
        for: 1m
        labels:
          severity: page
        annotations:
          summary: The indexer of otelvoice is stuck, so its figures and the other alerts are out of date

      # With --source, the server counts no turns, so these two follow its status.
      - alert: VoiceOverBudget
        expr: max(otelvoice_problem{kind="over_budget"}) == 1 and on () otelvoice_reads_database
        for: 1m
        labels:
          severity: page
        annotations:
          summary: Too many of the latest turns are over the budget

      - alert: VoiceDatabaseUnreadable
        expr: max(otelvoice_problem{kind="database"}) == 1
        for: 2m
        labels:
          severity: page
        annotations:
          summary: otelvoice cannot read its ClickHouse table, so the other alerts cannot fire

      - alert: VoiceServerDown
        expr: count(last_over_time(otelvoice_problem[1d])) unless count(otelvoice_problem)
        for: 2m
        labels:
          severity: page
        annotations:
          summary: Prometheus cannot reach otelvoice, so the other alerts cannot fire

      # No data is not "all fine". Lengthen this if your line is idle at night.
      - alert: VoiceTurnsAbsent
        expr: |
          sum(increase(voice_turns_total[30m])) == 0
          or absent(voice_turns_total) unless on () otelvoice_reads_database
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: No turn has reached otelvoice for 15 minutes or more

      - alert: VoiceSpansRefused
        expr: sum(increase(otelvoice_requests_total{code=~"[45].."}[5m])) > 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: otelvoice is refusing spans. Its log and its dashboard say why
