# For prometheus-adapter's configuration: offers the backlogs to the autoscalers
# of graph and risk as external metrics.
externalRules:
  - seriesQuery: brink_models_behind{namespace!=""}
    resources:
      overrides:
        namespace: {resource: namespace}
    metricsQuery: max by (stage) (<<.Series>>{<<.LabelMatchers>>})
  - seriesQuery: brink_studies_waiting{namespace!=""}
    resources:
      overrides:
        namespace: {resource: namespace}
    metricsQuery: max(<<.Series>>{<<.LabelMatchers>>})
