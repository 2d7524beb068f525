apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: brink-nats
spec:
  serviceName: brink-nats
  replicas: 3
  podManagementPolicy: Parallel # no node is ready until a majority runs
  selector:
    matchLabels: {app.kubernetes.io/name: brink-nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: brink-nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor # a node that can take no pod, such as a control plane, is no empty domain
          labelSelector:
            matchLabels: {app.kubernetes.io/name: brink-nats}
      containers:
        - name: nats
          image: nats:2.15-alpine
          command: [nats-server, --config, /etc/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_NATS_PASSWORD}
            - name: ROUTE_SECRET
              valueFrom:
                secretKeyRef: {name: brink, key: BRINK_NATS_ROUTE_PASSWORD}
            # NATS parses these values, and without quotes would take some for numbers.
            - {name: NATS_PASSWORD, value: '"$(CLIENT_SECRET)"'}
            - {name: ROUTE_PASSWORD, value: '"$(ROUTE_SECRET)"'}
            - {name: ROUTE_0, value: '"nats://route:$(ROUTE_SECRET)@brink-nats-0.brink-nats:6222"'}
            - {name: ROUTE_1, value: '"nats://route:$(ROUTE_SECRET)@brink-nats-1.brink-nats:6222"'}
            - {name: ROUTE_2, value: '"nats://route:$(ROUTE_SECRET)@brink-nats-2.brink-nats:6222"'}
          ports:
            - {name: client, containerPort: 4222}
            - {name: cluster, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          startupProbe: # passes once this node has caught up, which paces an upgrade
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: brink-nats}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: brink-nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the nodes must find each other to become ready
  selector: {app.kubernetes.io/name: brink-nats}
  ports:
    - {name: client, port: 4222}
    - {name: cluster, port: 6222}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: brink-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: brink-nats}
