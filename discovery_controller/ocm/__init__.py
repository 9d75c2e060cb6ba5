"""The Open Component Model: descriptors, their digests and signatures, config and repositories."""
