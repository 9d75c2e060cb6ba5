apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: discovery-controller
  labels:
    app.kubernetes.io/name: discovery-controller
spec:
  # The alerts and the dashboard select job="discovery-controller".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: discovery-controller
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: 30s
