"""What one pass reads from the cluster and writes to it."""
