# One address for both HTTP services. The longer prefix wins.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: brink
  annotations:
    # Any other controller needs the same: room for a whole batch, and no
    # buffering of the stream of alerts.
    nginx.ingress.kubernetes.io/proxy-body-size: 17m
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
spec:
  ingressClassName: nginx
  tls:
    - hosts: [brink.example.com]
      secretName: brink-tls
  rules:
    - host: brink.example.com
      http:
        paths:
          - path: /v1/ingest
            pathType: Prefix
            backend:
              service: {name: brink-ingest, port: {name: http}}
          - path: /
            pathType: Prefix
            backend:
              service: {name: brink-explain, port: {name: http}}
