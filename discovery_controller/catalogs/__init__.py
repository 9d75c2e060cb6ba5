"""From objects in the cluster to an open Catalog: configuration, credentials and tenancy.

The reconcilers and the aggregated API all come through here, so the tenant rules hold for each.
Failures are `ReconcileError`s that carry the condition's reason.
"""
