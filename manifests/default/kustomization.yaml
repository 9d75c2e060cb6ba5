# kubectl apply --server-side -k manifests/default
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - service-account.yaml
  - rbac.yaml
  - user-roles.yaml
  - metrics-service.yaml
  - workload
