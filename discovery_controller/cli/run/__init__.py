"""`discovery-controller run`."""
