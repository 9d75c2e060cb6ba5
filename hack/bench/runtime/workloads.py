"""The runtime against other ways to write a controller."""

from hack.bench.harness import Workload

WORKLOADS: list[Workload] = []
