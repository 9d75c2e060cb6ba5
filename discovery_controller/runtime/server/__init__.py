"""HTTPS serving for calls that come from the API server."""

from datetime import timedelta

CERTIFICATE_LIFETIME = timedelta(days=90)
