apiVersion: v1
kind: ServiceAccount
metadata:
  name: discovery-controller
  namespace: discovery-system
  labels:
    app.kubernetes.io/name: discovery-controller
