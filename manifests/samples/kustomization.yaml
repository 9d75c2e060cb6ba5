# Point repository.yaml and component.yaml at a catalog of yours, then:
#   kubectl apply --namespace NAMESPACE -k manifests/samples
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - repository.yaml
  - component.yaml
  - discoveries.yaml
