# One server is enough: while it is away, ingest accepts and explain answers.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: brink-redis
spec:
  serviceName: brink-redis
  selector:
    matchLabels: {app.kubernetes.io/name: brink-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: brink-redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8-alpine
          command:
            - redis-server
            - --port
            - "6379"
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --maxmemory # half the limit, since rewriting its file forks the server
            - 2gb
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(REDISCLI_AUTH)
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 4Gi}
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [redis-cli, -e, -p, "6379", ping]
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: brink-redis
spec:
  selector: {app.kubernetes.io/name: brink-redis}
  ports:
    - {name: redis, port: 6379}
