# Turns the Deployer kind on. Deployers act as the account `deployer`, which has no rights until you
# bind a role to it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - service-account.yaml
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=discovery-controller
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --controllers=repository,component,resource,discovery,refresh,deployer
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --deployer-service-account=discovery-system/deployer
