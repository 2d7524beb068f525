# promtool test rules rules_test.yaml. Each alert is silent at first, and then fires.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'brink_lag_batches{namespace="n", stage="graph", model="slow", pod="a"}', values: 400x9}
      - {series: 'brink_lag_batches{namespace="n", stage="graph", model="slow", pod="b"}', values: 410x9}
      - {series: 'brink_lag_batches{namespace="n", stage="graph", model="burst"}', values: 0x4 900 0x3}
      - {series: 'brink_lag_batches{namespace="n", stage="risk", model="slow"}', values: 2x9}
      - {series: 'brink_studies_backlog{namespace="n", pod="a"}', values: 7x4 30 7x3}
      - {series: 'brink_studies_backlog{namespace="n", pod="b"}', values: 7x9}
    promql_expr_test:
      - expr: brink_studies_waiting
        eval_time: 5m
        exp_samples:
          - {labels: 'brink_studies_waiting{namespace="n"}', value: 7}
      - expr: brink_models_behind
        eval_time: 5m
        exp_samples:
          - {labels: 'brink_models_behind{namespace="n", stage="graph"}', value: 1}
          - {labels: 'brink_models_behind{namespace="n", stage="risk"}', value: 0}

  - interval: 1m
    input_series:
      - {series: 'up{job="brink", service="ingest"}', values: 1x30}
      - {series: 'up{job="brink", service="risk"}', values: 1x30}
      - {series: 'up{job="brink", service="explain"}', values: 1x30}
      - {series: 'up{job="brink", service="graph", pod="a"}', values: 1x4 0x25}
      - {series: 'up{job="brink", service="graph", pod="b"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: BrinkServiceDown, eval_time: 9m}
      - alertname: BrinkServiceDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, service: graph}
            exp_annotations:
              summary: No replica of graph can be scraped.

  - interval: 1m
    input_series:
      - {series: 'brink_ingest_refusals_total{code="storage_full"}', values: 0x9 1x20}
      - {series: 'brink_ingest_refusals_total{code="invalid_batch"}', values: 0+5x30}
    alert_rule_test:
      - {alertname: BrinkStorageFull, eval_time: 9m}
      - alertname: BrinkStorageFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Ingest refuses batches because a stream or its disk is full.

  - interval: 1m
    input_series:
      - {series: 'brink_ingest_refusals_total{code="overloaded"}', values: 0+5x30}
      - {series: 'brink_ingest_refusals_total{code="invalid_batch"}', values: 0+5x30}
    alert_rule_test:
      - {alertname: BrinkIngestRefusing, eval_time: 9m}
      - alertname: BrinkIngestRefusing
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, code: overloaded}
            exp_annotations:
              summary: Ingest has been answering overloaded for ten minutes.

  - interval: 1m
    input_series:
      - {series: 'brink_lag_batches{model="m", stage="risk", pod="a"}', values: 900x30}
      - {series: 'brink_lag_batches{model="m", stage="risk", pod="b"}', values: 901x30}
      - {series: 'brink_lag_batches{model="m", stage="graph"}', values: 3x30}
    alert_rule_test:
      - {alertname: BrinkStageBehind, eval_time: 9m}
      - alertname: BrinkStageBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, stage: risk}
            exp_annotations:
              summary: risk is behind with m.

  - interval: 1m
    input_series:
      - {series: 'brink_stale_seconds{model="m"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: BrinkAnswersStale, eval_time: 2m}
      - alertname: BrinkAnswersStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: Answers and alerts for m are more than a minute old.

  - interval: 1m
    input_series:
      - {series: 'brink_writer_failures_total{stage="graph"}', values: 0+6x30}
      - {series: 'brink_writer_failures_total{stage="risk"}', values: 0 3x29}
    alert_rule_test:
      - {alertname: BrinkWriterFailing, eval_time: 4m}
      - alertname: BrinkWriterFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, stage: graph}
            exp_annotations:
              summary: A model's writer in graph keeps failing.

  - interval: 1m
    input_series:
      - {series: 'brink_graph_repairs_total{model="m"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: BrinkJournalRepaired, eval_time: 9m}
      - alertname: BrinkJournalRepaired
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: info, model: m}
            exp_annotations:
              summary: The journal of m was lost or damaged, and has been written anew.

  - interval: 1m
    input_series:
      - {series: 'brink_graph_rebuilds_total{model="m", outcome="failed"}', values: 0x9 1x20}
      - {series: 'brink_graph_rebuilds_total{model="m", outcome="done"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: BrinkRebuildFailed, eval_time: 9m}
      - alertname: BrinkRebuildFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: A rebuild of m failed, and the old generation answers.

  - interval: 1m
    input_series:
      - {series: 'brink_rejected_batches{model="m"}', values: 2x9 3x20}
    alert_rule_test:
      - {alertname: BrinkBatchesRejected, eval_time: 9m}
      - alertname: BrinkBatchesRejected
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: The stream of m holds new messages that cannot be merged.

  - interval: 1m
    input_series:
      - {series: 'brink_unmerged_transitions{model="m"}', values: 50+50x40}
    alert_rule_test:
      - {alertname: BrinkModelNotLearning, eval_time: 29m}
      - alertname: BrinkModelNotLearning
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: m has transitions that wait for a rebuild or a larger node budget.

  - interval: 1m
    input_series:
      - {series: 'brink_explain_duration_seconds_bucket{le="1"}', values: 0+90x30}
      - {series: 'brink_explain_duration_seconds_bucket{le="5"}', values: 0+100x30}
      - {series: 'brink_explain_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: BrinkQueriesSlow, eval_time: 9m}
      - alertname: BrinkQueriesSlow
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than one query in a hundred takes over a second.

  - interval: 1m
    input_series:
      - {series: 'brink_stalled_seconds{model="m", work="graph", pod="a"}', values: 0x9 30+60x5}
      - {series: 'brink_stalled_seconds{model="m", work="graph", pod="b"}', values: 0x9 31+60x5}
    alert_rule_test:
      - {alertname: BrinkWorkStalled, eval_time: 11m}
      - alertname: BrinkWorkStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, model: m, work: graph}
            exp_annotations:
              summary: graph has been unable to go on with m for two minutes.

  - interval: 1m
    input_series:
      - {series: brink_lost_records, values: 0x9 1x10}
      - {series: 'brink_monitor_lag_batches{model="m"}', values: 3x9 900x10}
    alert_rule_test:
      - {alertname: BrinkModelLost, eval_time: 9m}
      - alertname: BrinkModelLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: NATS cannot read the record of a model.
      - {alertname: BrinkMonitorBehind, eval_time: 14m}
      - alertname: BrinkMonitorBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: Alerts for m come late.

  - interval: 1m
    input_series:
      - {series: 'brink_drift_alerts_total{model="m", kind="states"}', values: 0x9 1x60}
      - {series: 'brink_webhook_alerts_total{model="m", outcome="delivered"}', values: 0+5x60}
      - {series: 'brink_webhook_alerts_total{model="m", outcome="dropped"}', values: 0x19 2x50}
    alert_rule_test:
      - {alertname: BrinkAgentDrifting, eval_time: 9m}
      - alertname: BrinkAgentDrifting
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, kind: states}
            exp_annotations:
              summary: An agent of m has raised a drift alert of the kind states.
      - {alertname: BrinkAgentDrifting, eval_time: 50m}
      - {alertname: BrinkWebhookDropping, eval_time: 19m}
      - alertname: BrinkWebhookDropping
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: The webhook has given up on alerts of m.
