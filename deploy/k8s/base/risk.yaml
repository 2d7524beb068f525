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
    # The larger wish wins, so replicas that are busy keeping up are not taken away.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    scaleDown: # slowly, since a model that moves has to be loaded again
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
