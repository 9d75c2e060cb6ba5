"""Deleting and pruning objects without stuck finalizers or lost data."""
