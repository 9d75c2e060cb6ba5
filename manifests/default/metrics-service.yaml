apiVersion: v1
kind: Service
metadata:
  name: discovery-controller-metrics
  namespace: discovery-system
  labels:
    app.kubernetes.io/name: discovery-controller
    app.kubernetes.io/component: metrics
spec:
  # Each replica has its own series, so there is nothing to balance.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: discovery-controller
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
