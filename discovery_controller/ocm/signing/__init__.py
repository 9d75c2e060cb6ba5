"""Digests of descriptors, and the signatures over them."""
