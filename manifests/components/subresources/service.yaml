apiVersion: v1
kind: Service
metadata:
  name: discovery-controller-subresources
  namespace: discovery-system
  labels:
    app.kubernetes.io/name: discovery-controller
spec:
  # Every replica serves, leader or not.
  selector:
    app.kubernetes.io/name: discovery-controller
  ports:
    - name: https
      port: 443
      targetPort: subresources
