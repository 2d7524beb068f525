# Rules for a Prometheus that scrapes all four services, as scrape.yaml does.
# docs/operations.md says what to do about each alert.
groups:
  - name: brink-scaling
    rules:
      # A model has one writer in each stage, so more replicas than this cannot
      # help. adapter.yaml hands it to the autoscalers of graph and risk.
      - record: brink_models_behind
        expr: >-
          sum by (namespace, stage) (
            max by (namespace, stage, model) (min_over_time(brink_lag_batches{stage=~"graph|risk"}[2m])) > bool 100
          )
      # Every explain replica reports the one queue.
      - record: brink_studies_waiting
        expr: max by (namespace) (min_over_time(brink_studies_backlog[2m]))

  - name: brink
    rules:
      - alert: BrinkServiceDown
        expr: >-
          label_replace(absent(up{job="brink", service="ingest"} == 1), "service", "ingest", "", "")
          or label_replace(absent(up{job="brink", service="graph"} == 1), "service", "graph", "", "")
          or label_replace(absent(up{job="brink", service="risk"} == 1), "service", "risk", "", "")
          or label_replace(absent(up{job="brink", service="explain"} == 1), "service", "explain", "", "")
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.service }} can be scraped.

      - alert: BrinkStorageFull
        expr: sum by (namespace) (increase(brink_ingest_refusals_total{code="storage_full"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Ingest refuses batches because a stream or its disk is full.

      - alert: BrinkIngestRefusing
        expr: sum by (namespace, code) (rate(brink_ingest_refusals_total{code=~"overloaded|unavailable|internal"}[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Ingest has been answering {{ $labels.code }} for ten minutes.

      - alert: BrinkAgentDrifting
        expr: sum by (namespace, model, kind) (increase(brink_drift_alerts_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An agent of {{ $labels.model }} has raised a drift alert of the kind {{ $labels.kind }}."

      - alert: BrinkWebhookDropping
        expr: sum by (namespace, model) (increase(brink_webhook_alerts_total{outcome="dropped"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook has given up on alerts of {{ $labels.model }}.

      - alert: BrinkStageBehind
        expr: max by (namespace, stage, model) (brink_lag_batches) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} is behind with {{ $labels.model }}."

      - alert: BrinkAnswersStale
        expr: max by (namespace, model) (brink_stale_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Answers and alerts for {{ $labels.model }} are more than a minute old.

      - alert: BrinkWorkStalled
        expr: max by (namespace, model, work) (brink_stalled_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.work }} has been unable to go on with {{ $labels.model }} for two minutes."

      - alert: BrinkWriterFailing
        expr: sum by (namespace, stage) (increase(brink_writer_failures_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A model's writer in {{ $labels.stage }} keeps failing.

      - alert: BrinkJournalRepaired
        expr: sum by (namespace, model) (increase(brink_graph_repairs_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: The journal of {{ $labels.model }} was lost or damaged, and has been written anew.

      - alert: BrinkRebuildFailed
        expr: sum by (namespace, model) (increase(brink_graph_rebuilds_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A rebuild of {{ $labels.model }} failed, and the old generation answers.

      - alert: BrinkBatchesRejected
        expr: max by (namespace, model) (delta(brink_rejected_batches[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The stream of {{ $labels.model }} holds new messages that cannot be merged.

      - alert: BrinkModelLost
        expr: max by (namespace) (brink_lost_records) > 0
        labels: {severity: critical}
        annotations:
          summary: NATS cannot read the record of a model.

      - alert: BrinkMonitorBehind
        expr: min by (namespace, model) (brink_monitor_lag_batches) > 500
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Alerts for {{ $labels.model }} come late.

      - alert: BrinkModelNotLearning
        expr: min by (namespace, model) (brink_unmerged_transitions) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has transitions that wait for a rebuild or a larger node budget."

      - alert: BrinkQueriesSlow
        expr: histogram_quantile(0.99, sum by (namespace, le) (rate(brink_explain_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one query in a hundred takes over a second.
