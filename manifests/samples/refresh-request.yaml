# A request runs once, so it is created, not applied:
#   kubectl create --namespace NAMESPACE -f manifests/samples/refresh-request.yaml
apiVersion: lifecycle.discovery-controller.dev/v1alpha1
kind: RefreshRequest
metadata:
  generateName: images-
spec:
  discoveryRef:
    name: images
  ttlSecondsAfterFinished: 600
