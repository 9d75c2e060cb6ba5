apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: discovery-controller
  namespace: discovery-system
  labels:
    app.kubernetes.io/name: discovery-controller
spec:
  maxUnavailable: 1
  # A replica that crashes in a loop must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: discovery-controller
      app.kubernetes.io/instance: discovery-controller
