"""YAML and JSON as Go's Kubernetes and OCM tools read them."""
