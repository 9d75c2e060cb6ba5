"""The engine in a controller of someone else's, and at the moments between its calls."""

import pytest
from pydantic import Field

from discovery_controller.lifecycle import (
    DependentError,
    InventoryEntry,
    Lifecycle,
    Lookout,
    Manifest,
    ManifestError,
    Options,
)
from discovery_controller.runtime import (
    ClusterConfig,
    Controller,
    Manager,
    Model,
    Resource,
    Result,
    Status,
    crd_for,
    generation_changed,
)
from discovery_controller.testing import async_eventually
from e2e.installation.objects import config_map, deployment, make
from e2e.installation.site import Site, is_marked, ready_condition


class AppSpec(Model):
    greeting: str


class AppStatus(Status):
    inventory: list[InventoryEntry] = Field(default_factory=list)


class App(Resource[AppSpec, AppStatus], api_version="engine.example.org/v1"):
    pass


async def test_any_controller_can_apply_and_delete_with_it(control_plane):
    control_plane.install_crds(crd_for(App))
    site, lookout = Site(control_plane), Lookout()
    settings = config_map("settings", steer={"apply-order": 1})

    async def run(step, app, ctx, *manifests):
        progress = await step(
            Lifecycle(f"test/App/{app.key}"),
            ctx.client,
            *manifests,
            ctx.status.inventory,
            Options(namespace=app.key.namespace),
            store=ctx.flush_status,
            warn=ctx.events.warning,
        )
        lookout.watch(app.key, progress)
        return Result.done() if progress.state == "done" else Result.waiting("Progressing")

    async def reconcile(app, ctx):
        manifests = [Manifest.of(deployment(app.spec.greeting)), Manifest.of(settings)]
        return await run(Lifecycle.apply, app, ctx, manifests)

    apps = (
        Controller.for_(App, when=generation_changed)
        .triggered_by(lookout.trigger)
        .finalize("engine.example.org/cleanup", lambda app, ctx: run(Lifecycle.delete, app, ctx))
        .build(reconcile)
    )
    manager = Manager(apps, config=ClusterConfig.load(control_plane.kubeconfig))
    manager.add_service(lookout.run)
    async with manager.running():
        app = site.apply(make("engine.example.org/v1", "App", "app", spec={"greeting": "hello"}))
        await async_eventually(lambda: ready_condition(site.read(app)))
        assert site.read(settings) is None
        site.roll_out(deployment("hello"))
        await async_eventually(lambda: site.read(settings))
        site.delete(app)
        await async_eventually(lambda: site.read(app) is None)
    assert site.read(settings) is site.read(deployment("hello")) is None


async def test_an_object_that_appears_just_before_its_creation_is_not_overwritten(
    control_plane, client
):
    site = Site(control_plane)

    async def store():
        site.apply(config_map("contested", "theirs"))

    options = Options(namespace=site.namespace, adoption_policy="Never")
    manifests = [Manifest.of(config_map("contested"))]
    with pytest.raises(DependentError, match="already exists"):
        await Lifecycle("test").apply(client, manifests, [], options, store=store, warn=print)
    found = site.read(config_map("contested"))
    assert found["data"] == {"value": "theirs"}
    assert not is_marked(found)


async def test_an_object_that_is_swapped_just_before_its_deletion_survives(control_plane, client):
    site, inventory = Site(control_plane), []
    lifecycle, options = Lifecycle("test"), Options(namespace=site.namespace)

    async def swap():
        if site.read(config_map("contested")):
            site.delete(config_map("contested"))
            site.apply(config_map("contested", "theirs"))

    manifests = [Manifest.of(config_map("contested"))]
    await lifecycle.apply(client, manifests, inventory, options, store=swap, warn=print)
    progress = await lifecycle.delete(client, inventory, options, store=swap, warn=print)
    assert (progress.state, inventory) == ("done", [])
    assert site.read(config_map("contested"))["data"] == {"value": "theirs"}


async def test_an_inventory_past_its_limit_is_refused_before_any_write(control_plane, client):
    site, inventory = Site(control_plane), []
    options = Options(namespace=site.namespace, max_inventory_bytes=600)
    manifests = [Manifest.of(config_map(name)) for name in "ab"]
    with pytest.raises(ManifestError, match="its limit here is 600 bytes"):
        await Lifecycle("test").apply(client, manifests, inventory, options, store=None, warn=print)
    assert inventory == []
    assert site.read(config_map("a")) is None
