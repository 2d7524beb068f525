# Brink's four services with NATS and Redis, on one machine:
#
#   deploy/new-secrets && docker compose up --build --detach
#
# docs/deployment.md says how to use it.
name: brink

x-brink: &brink
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  depends_on:
    nats: {condition: service_healthy}
    redis: {condition: service_healthy}

x-settings: &settings
  BRINK_LISTEN: ":8420"
  BRINK_NATS_URL: nats://nats:4222
  BRINK_NATS_USER: brink
  BRINK_NATS_PASSWORD: ${BRINK_NATS_PASSWORD:?run deploy/new-secrets}
  BRINK_METRICS_TOKENS: ${BRINK_METRICS_TOKENS:?run deploy/new-secrets}
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}

x-journals: &journals
  BRINK_REDIS_URL: redis://redis:6379
  BRINK_REDIS_PASSWORD: ${BRINK_REDIS_PASSWORD:?run deploy/new-secrets}

services:
  ingest:
    <<: *brink
    command: [serve, ingest]
    ports: ["127.0.0.1:8421:8420"]
    environment:
      <<: *settings
      BRINK_INGEST_TOKENS: ${BRINK_INGEST_TOKENS:?run deploy/new-secrets}
      BRINK_ADMIN_TOKENS: ${BRINK_ADMIN_TOKENS:?run deploy/new-secrets}

  graph:
    <<: *brink
    command: [serve, graph]
    environment:
      <<: [*settings, *journals]

  risk:
    <<: *brink
    command: [serve, risk]
    environment:
      <<: [*settings, *journals]
      BRINK_WEBHOOK_URL: ${BRINK_WEBHOOK_URL:-}
      BRINK_WEBHOOK_SECRET: ${BRINK_WEBHOOK_SECRET:-}
      BRINK_WEBHOOK_KIND: ${BRINK_WEBHOOK_KIND:-}

  explain:
    <<: *brink
    command: [serve, explain]
    ports: ["127.0.0.1:8420:8420"]
    environment:
      <<: [*settings, *journals]
      BRINK_INGEST_TOKENS: ${BRINK_INGEST_TOKENS:?run deploy/new-secrets}
      BRINK_READ_TOKENS: ${BRINK_READ_TOKENS:?run deploy/new-secrets}
      BRINK_ADMIN_TOKENS: ${BRINK_ADMIN_TOKENS:?run deploy/new-secrets}

  nats:
    image: nats:2.15-alpine
    command: [nats-server, --config, /etc/nats/brink.conf]
    restart: unless-stopped
    environment:
      # NATS parses the value, and without quotes would take some for numbers.
      NATS_PASSWORD: '"${BRINK_NATS_PASSWORD:?run deploy/new-secrets}"'
    volumes:
      - ./deploy/nats.conf:/etc/nats/brink.conf:ro
      - nats:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 5m

  redis:
    image: redis:8-alpine
    command:
      - redis-server
      - --port
      - "6379"
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${BRINK_REDIS_PASSWORD:?run deploy/new-secrets}
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${BRINK_REDIS_PASSWORD:?run deploy/new-secrets}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      start_period: 5m

volumes:
  nats:
  redis:
