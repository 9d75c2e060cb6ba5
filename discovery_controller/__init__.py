"""A Kubernetes controller framework for asyncio, and queries over OCM component graphs."""
