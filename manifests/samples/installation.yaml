# Needs the installation overlay, so kustomization.yaml leaves it out:
#   kubectl apply --namespace NAMESPACE -f manifests/samples/installation.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: greeter-installer
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, services]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: greeter-installer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: greeter-installer
subjects:
  - kind: ServiceAccount
    name: greeter-installer
---
apiVersion: lifecycle.discovery-controller.dev/v1alpha1
kind: Installation
metadata:
  name: greeter
spec:
  serviceAccountName: greeter-installer
  source:
    # Or a resource of a Component:
    #   ocm: {componentRef: {name: shop}, resource: {name: manifests}}
    inline: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: greeter
      data:
        greeting: hello
      ---
      apiVersion: v1
      kind: Secret
      metadata:
        name: greeter
        annotations:
          # Created empty for someone to fill in: never overwritten, never deleted.
          component-operator.cs.sap.com/reconcile-policy: once
          component-operator.cs.sap.com/delete-policy: orphan
      ---
      apiVersion: v1
      kind: Service
      metadata:
        name: greeter
        annotations:
          # The last to come and the first to go.
          component-operator.cs.sap.com/apply-order: "1"
          component-operator.cs.sap.com/delete-order: "-1"
      spec:
        selector:
          app: greeter
        ports:
          - port: 80
