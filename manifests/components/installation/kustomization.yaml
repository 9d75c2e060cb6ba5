# Turns the Installation kind on. This lets the controller act as any service account.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=discovery-controller
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --controllers=repository,component,resource,discovery,refresh,installation
