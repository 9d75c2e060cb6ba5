"""Models of Kubernetes' stable built-in kinds: a module for each group, such as `apps_v1`."""
