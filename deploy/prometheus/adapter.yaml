# For prometheus-adapter's configuration: offers the backlog to the autoscalers
# of graph and risk as an external metric.
externalRules:
  - seriesQuery: brink_models_behind{namespace!=""}
    resources:
      overrides:
        namespace: {resource: namespace}
    metricsQuery: max by (stage) (<<.Series>>{<<.LabelMatchers>>})
