"""Component descriptors: their schemas, and the one form in which they are published."""
