apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: discovery-system
  labels:
    app.kubernetes.io/name: discovery-controller
