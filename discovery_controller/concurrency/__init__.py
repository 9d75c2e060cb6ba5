"""Shares threads, semaphores and caches among tasks. It imports nothing else of the project."""
