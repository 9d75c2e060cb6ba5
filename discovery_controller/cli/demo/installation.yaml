apiVersion: v1
kind: ServiceAccount
metadata:
  name: promotions-installer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: promotions-installer
rules:
  - apiGroups: ["", apiextensions.k8s.io, batch, delivery.ocm.software, promotions.acme.example]
    resources: [configmaps, secrets, customresourcedefinitions, cronjobs, resources, coupons]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: promotions-installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: promotions-installer}
subjects:
  - {kind: ServiceAccount, name: promotions-installer, namespace: default}
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Component
metadata:
  name: promotions
spec:
  repositoryRef:
    name: catalog
  component: acme.org/promotions
  semver: 1.x
  interval: 1m
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Resource
metadata:
  name: newsletter-image
spec:
  componentRef:
    name: promotions
  resource:
    byReference:
      resource:
        name: newsletter-image
  additionalStatusFields:
    image: resource.image()
---
apiVersion: lifecycle.discovery-controller.dev/v1alpha1
kind: Installation
metadata:
  name: newsletter
  annotations:
    kubernetes.io/description: Which image does the chart run, now that it comes from this registry?
spec:
  serviceAccountName: promotions-installer
  source:
    ocm:
      componentRef:
        name: promotions
      resource:
        name: newsletter-chart
  helm:
    valuesFrom:
      - resourceRef:
          name: newsletter-image
---
apiVersion: lifecycle.discovery-controller.dev/v1alpha1
kind: Installation
metadata:
  name: promotions
  annotations:
    kubernetes.io/description: What did acme.org/promotions put into the cluster?
spec:
  serviceAccountName: promotions-installer
  source:
    ocm:
      componentRef:
        name: promotions
      resource:
        name: manifests
