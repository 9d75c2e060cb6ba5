"""CustomResourceDefinitions, generated from models."""
