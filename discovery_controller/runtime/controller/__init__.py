"""A controller: what wakes it, its queue, its workers, and how a reconcile is reported."""
