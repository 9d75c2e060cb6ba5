"""A controller on our runtime that finalizes Widgets, and works only while its Deployment exists.

There are no nodes, so that stands in for running in the Deployment's Pod.
"""

import asyncio
import threading
from contextlib import contextmanager
from datetime import timedelta

from discovery_controller.runtime import (
    ClusterConfig,
    Controller,
    Key,
    Manager,
    Object,
    ResourceType,
    Result,
)

FINALIZER = "widgets.example.org/cleanup"
_DEPLOYMENTS = ResourceType("apps", "v1", "Deployment", "deployments")


@contextmanager
def running_operator(site):
    """Yields the names of the Widgets that it has finalized."""
    finalized = []

    class Widget(Object, api_version=f"{site.group}/v1"):
        pass

    async def reconcile(widget, ctx):
        return Result.done()

    async def cleanup(widget, ctx):
        if await ctx.client.raw(_DEPLOYMENTS).find(Key(site.namespace, "operator")) is None:
            return Result.waiting("OperatorGone", requeue_after=timedelta(seconds=1))
        finalized.append(widget.key.name)
        return Result.done()

    stop = threading.Event()

    async def serve():
        widgets = Controller.for_(Widget).finalize(FINALIZER, cleanup).build(reconcile)
        config = ClusterConfig.load(site.plane.kubeconfig)
        async with Manager(widgets, config=config, name="operator").running():
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield finalized
    finally:
        stop.set()
        thread.join()
