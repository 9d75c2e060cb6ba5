"""Renders tenants' charts and kustomizations with the real programs, in a sandbox."""
