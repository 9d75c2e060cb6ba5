"""The commands that look at a whole graph."""
