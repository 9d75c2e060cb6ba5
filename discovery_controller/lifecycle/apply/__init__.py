"""Applying a set of objects, wave by wave."""
