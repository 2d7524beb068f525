# Brink's four services. An overlay adds where NATS and Redis are, and the
# Secret named brink is yours to create: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs: {app.kubernetes.io/name: brink}
    includeSelectors: true

resources:
  - ingest.yaml
  - graph.yaml
  - risk.yaml
  - explain.yaml
  - ingress.yaml
  - network.yaml

patches:
  - path: every-pod.yaml
    target: {kind: Deployment}
  - path: redis-password.yaml
    target: {kind: Deployment, name: brink-(graph|risk|explain)}

configMapGenerator:
  - name: brink
    literals: ["BRINK_LISTEN=:8420"]
