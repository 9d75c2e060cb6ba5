"""`discovery-controller plan`."""
