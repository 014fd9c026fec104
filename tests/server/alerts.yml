# promtool test rules tests/server/alerts.yml
rule_files: [../../otelvoice/_server/deploy/alerts.yml]
evaluation_interval: 30s

tests:
  - name: half of the turns go over after ten minutes, in the LLM, and recover ten minutes later
    interval: 30s
    input_series:
      - series: voice_budget_allowed_ratio{limit="wait_ms", at="p95"}
        values: 0.05x60
      - series: voice_budget_turns_total{service="shop", limit="wait_ms", at="p95"}
        values: 0+10x60
      - series: voice_budget_over_total{service="shop", limit="wait_ms", at="p95"}
        values: 0x20 5+5x19 100x20
      - series: voice_stage_duration_seconds_count{service="shop", stage="endpoint"}
        values: 0+10x60
      - series: voice_stage_duration_seconds_sum{service="shop", stage="endpoint"}
        values: 0+9x60
      - series: voice_stage_duration_seconds_count{service="shop", stage="llm_first_token"}
        values: 0+10x60
      - series: voice_stage_duration_seconds_sum{service="shop", stage="llm_first_token"}
        values: 0+3x20 68+8x40
    alert_rule_test:
      - { eval_time: 10m, alertname: VoiceBudgetBurningFast }
      - eval_time: 16m
        alertname: VoiceBudgetBurningFast
        exp_alerts:
          - exp_labels: { service: shop, limit: wait_ms, at: p95, severity: page }
            exp_annotations:
              summary: "shop: 50% of turns are over the limit on wait_ms (p95)"
              stage: llm_first_token
      - { eval_time: 22m, alertname: VoiceBudgetBurningFast }

  - name: a fifth over p95 is a slow burn, and half over p50 is none
    interval: 30s
    input_series:
      - series: voice_budget_allowed_ratio{limit="wait_ms", at="p95"}
        values: 0.05x120
      - series: voice_budget_allowed_ratio{limit="endpoint", at="p50"}
        values: 0.5x120
      - series: voice_budget_turns_total{service="shop", limit="wait_ms", at="p95"}
        values: 0+10x120
      - series: voice_budget_over_total{service="shop", limit="wait_ms", at="p95"}
        values: 0+2x120
      - series: voice_budget_turns_total{service="shop", limit="endpoint", at="p50"}
        values: 0+10x120
      - series: voice_budget_over_total{service="shop", limit="endpoint", at="p50"}
        values: 0+5x120
    alert_rule_test:
      - { eval_time: 50m, alertname: VoiceBudgetBurningFast }
      - eval_time: 50m
        alertname: VoiceBudgetBurningSlowly
        exp_alerts:
          - exp_labels: { service: shop, limit: wait_ms, at: p95, severity: ticket }
            exp_annotations:
              summary: "shop: 20% of turns are over the limit on wait_ms (p95)"

  - name: silence and refusals
    interval: 1m
    input_series:
      - series: voice_turns_total{status="answered"}
        values: 0+10x10 100x60
      - series: otelvoice_requests_total{code="401"}
        values: 0x10 1+1x20
    alert_rule_test:
      - { eval_time: 10m, alertname: VoiceSpansRefused }
      - eval_time: 20m
        alertname: VoiceSpansRefused
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "otelvoice is refusing spans. Its log and its dashboard say why" }
      - { eval_time: 30m, alertname: VoiceTurnsAbsent }
      - eval_time: 60m
        alertname: VoiceTurnsAbsent
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: No turn has reached otelvoice for 15 minutes or more }
      - { eval_time: 14m, alertname: VoiceTurnsStopped }
      - eval_time: 18m
        alertname: VoiceTurnsStopped
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: No turn has come for much longer than is usual }

  - name: with no budget, one service stops answering and another's errors rise
    interval: 1m
    input_series:
      - series: voice_turns_total{service="shop", status="answered"}
        values: 0+20x30 600x30
      - series: voice_turns_total{service="shop", status="no_reply"}
        values: 0+1x30 50+20x29
      - series: voice_turns_total{service="bank", status="answered"}
        values: 0+20x60
      - series: voice_failures_total{service="bank"}
        values: 0+2x40 90+10x19
    alert_rule_test:
      - { eval_time: 30m, alertname: VoiceNoAnswers }
      - eval_time: 34m
        alertname: VoiceNoAnswers
        exp_alerts:
          - exp_labels: { service: shop, severity: page }
            exp_annotations: { summary: Callers are getting no answer }
      - { eval_time: 40m, alertname: VoiceErrorsRising }
      - eval_time: 46m
        alertname: VoiceErrorsRising
        exp_alerts:
          - exp_labels: { service: bank, severity: page }
            exp_annotations: { summary: More turns have errors than is usual }

  - name: the page turns red, the indexer sticks, and then the server goes
    interval: 1m
    input_series:
      - series: otelvoice_problem{kind="silence"}
        values: 0x5 1x14 stale
      - series: otelvoice_index_stalled_seconds
        values: 0x10 60+60x9 stale
    alert_rule_test:
      - { eval_time: 5m, alertname: VoiceTurnsStopped }
      - eval_time: 8m
        alertname: VoiceTurnsStopped
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: No turn has come for much longer than is usual }
      - { eval_time: 10m, alertname: VoiceIndexerStuck }
      - eval_time: 13m
        alertname: VoiceIndexerStuck
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "The indexer of otelvoice is stuck, so its figures and the other alerts are out of date" }
      - { eval_time: 20m, alertname: VoiceServerDown }
      - eval_time: 25m
        alertname: VoiceServerDown
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "Prometheus cannot reach otelvoice, so the other alerts cannot fire" }

  - name: a server on ClickHouse sees a breach, and then loses its database
    interval: 1m
    input_series:
      - series: otelvoice_reads_database
        values: 1x30
      - series: otelvoice_problem{kind="over_budget"}
        values: 0x5 1x5 0x18
      - series: otelvoice_problem{kind="database"}
        values: 0x20 1x9
    alert_rule_test:
      - eval_time: 9m
        alertname: VoiceOverBudget
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: Too many of the latest turns are over the budget }
      - { eval_time: 20m, alertname: VoiceDatabaseUnreadable }
      - eval_time: 25m
        alertname: VoiceDatabaseUnreadable
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "otelvoice cannot read its ClickHouse table, so the other alerts cannot fire" }
      - { eval_time: 25m, alertname: VoiceTurnsAbsent }
