apiVersion: v1
kind: Namespace
metadata:
  name: discovery-system
  labels:
    app.kubernetes.io/name: discovery-controller
    pod-security.kubernetes.io/enforce: restricted
    # Enforcement only looks at Pods. This tells whoever applies a Deployment that would fail.
    pod-security.kubernetes.io/warn: restricted
