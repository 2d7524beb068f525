# Brink on a NATS cluster and a Redis server that you already run, over TLS.
# The ConfigMap brink-stores-ca must hold their authority's certificate as ca.crt.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: brink

resources:
  - ../../base
  - network.yaml

images:
  - {name: brink, newName: registry.example.com/brink, newTag: latest}

patches:
  - path: authority.yaml
    target: {kind: Deployment}

configMapGenerator:
  - name: brink
    behavior: merge
    literals:
      - BRINK_NATS_URL=tls://nats.example.com:4222
      - BRINK_NATS_USER=brink
      - BRINK_NATS_TLS_CA=/etc/brink/ca.crt
      - BRINK_STREAM_REPLICAS=3
      - BRINK_REDIS_URL=rediss://redis.example.com:6379
      - BRINK_REDIS_TLS_CA=/etc/brink/ca.crt
