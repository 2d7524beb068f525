# Brink's pods may look up names and reach a collector, and be reached from
# the namespaces labelled below. An overlay opens the way to NATS and Redis.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brink
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {brink-monitoring: "true"}
      ports:
        - port: http
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    - to:
        - namespaceSelector:
            matchLabels: {brink-monitoring: "true"}
      ports:
        - port: 4318
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brink-clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [ingest, explain]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: # the Ingress controller's, and any with workers
            matchLabels: {brink-client: "true"}
      ports:
        - port: http
