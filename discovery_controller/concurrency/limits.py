"""How much the controller does at a time. Memory is bounded by the budget, and not by these.

docs/tenancy.md shows this table, and a test keeps the two equal.
"""

import sys
from typing import NamedTuple

from discovery_controller.concurrency.fair_semaphore import FairSemaphore
from discovery_controller.concurrency.threads import ThreadRunner

ANY = sys.maxsize


class Limit(NamedTuple):
    what: str
    in_all: int
    per_namespace: int = ANY

    def semaphore(self) -> FairSemaphore:
        return FairSemaphore(self.in_all, per_tenant=self.per_namespace)

    def threads(self, name: str) -> ThreadRunner:
        return ThreadRunner(name, self.in_all, per_tenant=self.per_namespace)


CONFIG_READS = Limit("Reads of configuration and keys", 16, 8)
INPUT_THREADS = Limit("Threads for configuration, digests and manifests", 3, 1)
WALKS = Limit("Walks on one registry", ANY, 16)
WALK_TURNS = Limit("Walks that advance in one turn of the event loop", 4)
# Downloads are quicker than parsing, and would otherwise pile up in memory.
MEDIUM_DOWNLOADS = Limit("Descriptors of over 32 KiB from one repository", ANY, 6)
LARGE_DOWNLOADS = Limit("Descriptors of over 1 MiB from one repository host", 4, 2)
# No namespace gets both, so its huge descriptors hold up no other's.
PARSER_THREADS = Limit("Threads that parse descriptors", 2, 1)
REPOSITORY_THREADS = Limit("Threads that hash, rank tags and read files", 8, 2)
DNS_THREADS = Limit("Lookups of registries' names", 64, 4)
NEW_QUERIES = Limit("Queries in their first milliseconds", 16, 2)
COSTLY_QUERIES = Limit("Queries on each of the three later levels of cost", 16, 2)
# One at a time also merges equal calls.
EVALUATIONS = Limit("Results that the aggregated API builds", ANY, 1)
SOURCE_LOADS = Limit("Sources being fetched", ANY, 4)
APPLY_PASSES = Limit("Passes that apply objects", ANY, 4)
# A tenant's webhook can hold a request for 30 s. The connection pool has room for 100.
APPLY_REQUESTS = Limit("Requests for installed objects", 64, 8)
