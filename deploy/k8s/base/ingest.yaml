apiVersion: apps/v1
kind: Deployment
metadata:
  name: brink-ingest
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/component: ingest}
    spec:
      containers:
        - name: brink
          args: [serve, ingest]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          env:
            - name: BRINK_INGEST_TOKENS
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_INGEST_TOKENS}
            - name: BRINK_ADMIN_TOKENS
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_ADMIN_TOKENS}
---
apiVersion: v1
kind: Service
metadata:
  name: brink-ingest
spec:
  selector: {app.kubernetes.io/component: ingest}
  ports:
    - {name: http, port: 8420, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: brink-ingest
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: ingest}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: brink-ingest
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: brink-ingest}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
