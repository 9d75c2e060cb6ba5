"""What the parts of one pass share."""

from collections.abc import Callable
from dataclasses import dataclass

from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.cluster.writer import ClusterWriter
from discovery_controller.lifecycle.inventory import Inventory
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import Owner


@dataclass(slots=True)
class Workspace:
    cluster: Cluster
    writer: ClusterWriter
    inventory: Inventory
    owner: Owner
    options: Options
    warn: Callable[[str, str], None]
