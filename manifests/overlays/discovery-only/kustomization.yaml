# Runs beside the Open Component Model's own controllers, which keep their own kinds and CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
patches:
  - path: rbac.yaml
  - target:
      kind: CustomResourceDefinition
      name: (repositories|components|resources|deployers)\.delivery\.ocm\.software
    patch: |-
      $patch: delete
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: theirs
  - target:
      kind: Deployment
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --controllers=discovery,refresh
