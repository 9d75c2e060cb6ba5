# Two shards. Objects labelled discovery-controller.dev/shard=b go to the second. The first takes
# all others, so a missing or misspelt label never leaves an object without a controller.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
  - shard-b
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/instance!=discovery-controller-b
    # It keeps the unsharded Lease, so that old and new replicas take turns during the rollout.
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --watch-label-selector=discovery-controller.dev/shard notin (b)
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --leader-election-id=discovery-controller
