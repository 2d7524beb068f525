# Brink with a three-node NATS cluster and a Redis server of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: brink

resources:
  - ../../base
  - nats.yaml
  - redis.yaml
  - network.yaml

images:
  - {name: brink, newName: registry.example.com/brink, newTag: latest}

configMapGenerator:
  - name: brink
    behavior: merge
    literals:
      - BRINK_NATS_URL=nats://brink-nats-0.brink-nats:4222,nats://brink-nats-1.brink-nats:4222,nats://brink-nats-2.brink-nats:4222
      - BRINK_NATS_USER=brink
      - BRINK_STREAM_REPLICAS=3
      - BRINK_REDIS_URL=redis://brink-redis:6379
  - name: brink-nats
    files: [nats.conf]
