apiVersion: delivery.ocm.software/v1alpha1
kind: Repository
metadata:
  name: catalog
spec:
  repositorySpec:
    type: OCIRegistry
    baseUrl: REGISTRY_URL
  interval: 10m
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Component
metadata:
  name: shop
spec:
  repositoryRef:
    name: catalog
  component: acme.org/shop
  semver: ">=1.0.0 <2.0.0"
  interval: 1m
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata:
  name: charts
  annotations:
    kubernetes.io/description: Which services make up the shop, and where are their charts?
spec:
  componentRef:
    name: shop
  componentSelector:
    expression: labels["acme.org/tier"] in ["frontend", "backend"]
  resourceSelector:
    matchIdentity:
      name: chart
  extract:
    byResources:
      service: component.name
      chart: resource.access.imageReference
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata:
  name: checkout-images
  annotations:
    kubernetes.io/description: Which images must be mirrored to run checkout in an air gap?
spec:
  componentRef:
    name: shop
  referenceSelector:
    matchIdentity:
      name: checkout
  includeDescendants: true
  resourceSelector:
    expression: resource.type == "ociImage"
  extract:
    byResources:
      image: resource.image()
      team: component.labels.filter(label, label.name == "acme.org/team")[0].value
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata:
  name: old-alpine
  annotations:
    kubernetes.io/description: Does anything still ship an Alpine older than 3.20, and through what?
spec:
  componentRef:
    name: shop
  resourceSelector:
    expression: identity.name == "alpine" && semverCheck(identity.version, "<3.20.0")
  extract:
    byResources:
      alpine: resource.version
      path: referencePath.map(step, step.name).join(" > ")
