# Turns the aggregated API on. While no replica answers, no namespace can finish deleting.
# One RoleBinding belongs in kube-system, so do not put a `namespace:` over this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - api-service.yaml
  - service.yaml
  - rbac.yaml
  - user-roles.yaml
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=discovery-controller
    # The pause lets the API server stop sending calls here before the port closes.
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --subresource-bind-address=:8443
      - op: add
        path: /spec/template/spec/containers/0/ports/-
        value: {name: subresources, containerPort: 8443}
      - op: add
        path: /spec/template/spec/containers/0/lifecycle
        value: {preStop: {sleep: {seconds: 5}}}
