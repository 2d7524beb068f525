apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: brink
          volumeMounts:
            - {name: authority, mountPath: /etc/brink, readOnly: true}
      volumes:
        - name: authority
          configMap: {name: brink-stores-ca}
