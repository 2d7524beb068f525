# These must be the ports of the URLs in kustomization.yaml. A managed store often has others.
# Add a `to` with your servers' addresses to narrow this further.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: brink-stores
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink}
  policyTypes: [Egress]
  egress:
    - ports:
        - port: 4222
        - port: 6379
