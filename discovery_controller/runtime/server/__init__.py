"""HTTPS serving for calls that come from the API server."""
