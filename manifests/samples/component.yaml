apiVersion: delivery.ocm.software/v1alpha1
kind: Component
metadata:
  name: shop
spec:
  repositoryRef:
    name: catalog
  component: acme.org/shop
  semver: ">=1.0.0 <2.0.0"
  interval: 5m
