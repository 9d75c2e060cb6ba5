"""Another cluster that controllers watch and call."""

from discovery_controller.runtime.cache.informer import Informers
from discovery_controller.runtime.client.endpoint import Caller
from discovery_controller.runtime.client.typed import Client, client_for


class Cluster:
    """Made by `Manager.add_cluster`. Give it to `watches` and `reads`, and to `ctx.in_cluster`."""

    client: Client
    """For services. Unlike a reconcile's client, it also writes while this is a standby."""

    def __init__(self, caller: Caller, informers: Informers) -> None:
        self.client = client_for(caller)
        self._caller = caller
        self._informers = informers
