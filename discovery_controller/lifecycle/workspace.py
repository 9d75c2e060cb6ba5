"""What the parts of one pass share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import structlog

from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.cluster.writer import ClusterWriter
from discovery_controller.lifecycle.inventory import Inventory
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import Owner

_log = structlog.get_logger()

# An Event holds 1,024 bytes, and an object may have 25 of them in a burst.
_LONGEST_NOTE = 1000
_MOST_NOTES = 10


@dataclass(slots=True)
class Workspace:
    cluster: Cluster
    writer: ClusterWriter
    inventory: Inventory
    owner: Owner
    options: Options
    warn: Callable[[str, str], None]
    note: Callable[[str, str], None]
    waits: bool = True
    """False in a preview, where whatever has not failed counts as ready."""

    def record(
        self, reason: str, headline: str, items: Iterable[str], *, warning: bool = False
    ) -> None:
        """Log each item, and name them in as few Events as hold them."""
        names = sorted(items)
        for name in names:
            _log.info(headline, owner=self.owner.id, reason=reason, subject=name)
        room = _LONGEST_NOTE - len(headline)
        notes = [""]
        for name in names:
            if notes[-1] and len(notes[-1]) + len(name) > room:
                notes.append("")
            notes[-1] += f", {name}"
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES - 1 :] = [", and more, which the controller's log names"]
        for note in filter(None, notes):
            (self.warn if warning else self.note)(reason, f"{headline}: {note[2:]}")
