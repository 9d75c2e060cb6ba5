"""Fetches what an Installation or a Deployer names, and turns it into manifests."""
