apiVersion: delivery.ocm.software/v1alpha1
kind: Repository
metadata:
  name: catalog
spec:
  repositorySpec:
    type: OCIRegistry
    baseUrl: registry.acme.example/catalog
  interval: 10m
  # For a private registry, name a pull Secret. Components and Discoveries inherit it.
  # ocmConfig:
  #   - kind: Secret
  #     name: catalog-credentials
