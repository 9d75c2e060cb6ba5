"""Calls to the API server: configuration, credentials, HTTP and typed verbs."""
