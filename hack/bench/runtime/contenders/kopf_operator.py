"""The kopf peer, in the style that the first argument names: `handlers` or `events`."""

import logging
import sys
from typing import Any

import kopf  # type: ignore[import-not-found]
import uvloop

_WIDGETS = ("bench.example", "v1", "widgets")


async def observe(meta: Any, status: Any, patch: Any, **_: object) -> None:
    if status.get("observedGeneration") != meta["generation"]:
        patch.status["observedGeneration"] = meta["generation"]


def settings() -> Any:
    tuned = kopf.OperatorSettings()
    tuned.posting.enabled = False
    tuned.scanning.disabled = True
    # By default kopf keeps its own state in annotations, which takes a second write.
    tuned.persistence.progress_storage = kopf.StatusProgressStorage()
    tuned.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    return tuned


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    styles = {"handlers": (kopf.on.create, kopf.on.update), "events": (kopf.on.event,)}
    for register in styles[sys.argv[1]]:
        register(*_WIDGETS)(observe)
    uvloop.run(kopf.operator(settings=settings(), standalone=True, clusterwide=True))
