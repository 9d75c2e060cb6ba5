# Every descriptor in the graph, in status.components.
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata:
  name: everything
spec:
  componentRef:
    name: shop
---
# Every image and the component that ships it, in status.extracted.
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata:
  name: images
spec:
  componentRef:
    name: shop
  resourceSelector:
    expression: resource.type == "ociImage"
  extract:
    byResources:
      component: component.name
      image: resource.image()
---
# The versions in the graph of one component.
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata:
  name: postgres-versions
spec:
  componentRef:
    name: shop
  componentSelector:
    matchIdentity:
      name: acme.org/data/postgres
  extract:
    byComponents:
      version: component.version
