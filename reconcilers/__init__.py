"""One reconciler per kind, found by `run` through entry points. Not a public API."""
