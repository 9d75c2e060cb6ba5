"""The workloads about graphs and queries. docs/performance.md describes them."""

from hack.bench.discovery.discoveries import gardener, large_results, many_discoveries, shared_walk
from hack.bench.discovery.expressions import expressions
from hack.bench.discovery.go_cli import beside_go
from hack.bench.discovery.walks import cold_walk, many_versions, verified_walk
from hack.bench.harness import Workload

# Those without a control plane come first, and the one that leaves it full comes last.
WORKLOADS = [
    Workload("cel", "One CEL evaluation", expressions),
    Workload("ocm", "`tree` beside OCM's Go command line", beside_go),
    Workload("walk", "Cold walk of 1,000 versions, 20 ms a request", cold_walk),
    Workload("verify", "The same walk with `--verify-graph`", verified_walk),
    Workload("versions", "Cold walk of 10,000 versions", many_versions),
    Workload("sharing", "200 Discoveries on one root of 1,000 versions", shared_walk),
    Workload("gardener", "1,000 Discoveries over the Gardener graph", gardener),
    Workload("results", "100 Discoveries with results of 0.7 MB", large_results),
    Workload("discoveries", "10,000 Discoveries", many_discoveries),
]
