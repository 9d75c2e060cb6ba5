"""Repositories in the file system: transport archives, and plain descriptor files."""
