"""`discovery-controller query`."""
