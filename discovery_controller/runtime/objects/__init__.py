"""Kubernetes objects as typed models, with label selectors and RBAC rules."""
