# What the pods of all four services have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add variables that begin with BRINK_
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: brink}
          matchLabelKeys: [app.kubernetes.io/component]
      containers:
        - name: brink
          image: brink
          ports:
            - {name: http, containerPort: 8420}
          envFrom:
            - configMapRef: {name: brink}
          env:
            - name: BRINK_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_NATS_PASSWORD}
            - name: BRINK_METRICS_TOKENS
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_METRICS_TOKENS}
            - name: LIMIT_MIB
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: 1Mi}
            # A million bytes for each mebibyte: from 95% of the limit, Go collects garbage harder rather than be killed.
            - {name: GOMEMLIMIT, value: "$(LIMIT_MIB)000000"}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop: # keep answering until the Ingress has stopped sending
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
