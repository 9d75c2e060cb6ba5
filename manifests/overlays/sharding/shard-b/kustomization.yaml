apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../default/workload
nameSuffix: -b
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/instance: discovery-controller-b
patches:
  - target:
      kind: Deployment
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --watch-label-selector=discovery-controller.dev/shard=b
