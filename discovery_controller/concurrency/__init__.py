"""Tools for sharing threads, turns and memory among tasks. Imports nothing else of the project."""
