apiVersion: apps/v1
kind: Deployment
metadata:
  name: brink-risk
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: risk}
  template:
    metadata:
      labels: {app.kubernetes.io/component: risk}
    spec:
      containers:
        - name: brink
          args: [serve, risk]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          env:
            - name: BRINK_WEBHOOK_URL
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_WEBHOOK_URL, optional: true}
            - name: BRINK_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_WEBHOOK_SECRET, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: brink-risk
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: risk}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: brink-risk
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: brink-risk}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    # One replica for each model that is behind: see deploy/prometheus/rules.yaml.
    - type: External
      external:
        metric:
          name: brink_models_behind
          selector:
            matchLabels: {stage: risk}
        target: {type: AverageValue, averageValue: "1"}
    # One replica for every three studies that stay queued or running.
    - type: External
      external:
        metric: {name: brink_studies_waiting}
        target: {type: AverageValue, averageValue: "3"}
    # The largest wish wins, so replicas that are busy keeping up are not taken away.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    scaleDown: # slowly, since a model that moves has to be loaded again
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
