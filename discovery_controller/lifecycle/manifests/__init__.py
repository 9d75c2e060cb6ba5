"""Manifests as their authors wrote them: reading, checking and annotations."""
