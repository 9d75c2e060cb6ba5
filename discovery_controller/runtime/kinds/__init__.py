"""Models of Kubernetes' built-in kinds."""
