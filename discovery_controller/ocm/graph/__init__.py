"""A resolved component graph, and the questions that can be asked of it."""
