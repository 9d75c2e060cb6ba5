"""Readers for the files and values that people hand us. Imports nothing else of the project."""
