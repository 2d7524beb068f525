apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brink-stores
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [brink-nats, brink-redis]}
      ports:
        - port: 4222
        - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brink-nats
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink-nats}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: brink}
      ports:
        - port: 4222
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: brink-nats}
      ports:
        - port: 6222
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brink-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: brink}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [graph, risk, explain]}
      ports:
        - port: 6379
