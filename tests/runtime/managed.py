"""A manager on a scripted server, with a reconciler that records its runs."""

from contextlib import asynccontextmanager

from discovery_controller.runtime import Manager, Result
from tests.runtime.scripted_api import scripted_api, synced
from tests.runtime.virtual_time import now


class Recording:
    """A reconciler that gives `outcomes` in turn, raising those that are exceptions."""

    def __init__(self, *outcomes):
        self.outcomes = list(outcomes)
        self.objects, self.times = [], []

    @property
    def names(self):
        return [obj.key.name for obj in self.objects]

    async def __call__(self, obj, ctx):
        self.objects.append(obj)
        self.times.append(now())
        outcome = self.outcomes.pop(0) if self.outcomes else Result.done()
        if isinstance(outcome, BaseException):
            raise outcome
        return await outcome(obj, ctx) if callable(outcome) else outcome


@asynccontextmanager
async def managed(controller, *things, **options):
    """Yields the server, with the open watch as `.watch` and the manager as `.manager`."""
    async with scripted_api() as api:
        api.watch = api.on("stream", synced(*things))
        api.manager = Manager(controller, config=api.config, **options)
        async with api.manager.running():
            yield api


def metric(api, family, **labels):
    return api.manager.registry.get_sample_value(family, {"controller": "thing", **labels})
