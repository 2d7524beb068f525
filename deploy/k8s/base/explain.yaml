apiVersion: apps/v1
kind: Deployment
metadata:
  name: brink-explain
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: explain}
  template:
    metadata:
      labels: {app.kubernetes.io/component: explain}
    spec:
      containers:
        - name: brink
          args: [serve, explain]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          env:
            - name: BRINK_INGEST_TOKENS
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_INGEST_TOKENS}
            - name: BRINK_READ_TOKENS
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_READ_TOKENS}
            - name: BRINK_ADMIN_TOKENS
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_ADMIN_TOKENS}
---
apiVersion: v1
kind: Service
metadata:
  name: brink-explain
spec:
  selector: {app.kubernetes.io/component: explain}
  ports:
    - {name: http, port: 8420, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: brink-explain
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: explain}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: brink-explain
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: brink-explain}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
