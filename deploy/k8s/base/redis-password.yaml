# Ingest has no use for Redis, and is not given its password.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: brink
          env:
            - name: BRINK_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_REDIS_PASSWORD}
