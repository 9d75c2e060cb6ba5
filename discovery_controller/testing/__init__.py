"""A real local control plane and registry for tests."""
