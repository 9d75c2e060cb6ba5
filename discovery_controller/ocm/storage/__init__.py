"""Component versions as OCI artifacts, in registries and in local files."""
