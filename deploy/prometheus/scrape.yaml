# What a Prometheus in the cluster needs for Brink. Mount the key
# BRINK_METRICS_TOKENS of the Secret brink at the path below.
rule_files: [rules.yaml]

scrape_configs:
  - job_name: brink
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/brink/token
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [brink]}
        selectors:
          - {role: pod, label: app.kubernetes.io/name=brink}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: service}
