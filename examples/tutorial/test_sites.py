"""The test that docs/tutorial.md ends with. The fixtures come from the pytest plugin."""

import pytest

from discovery_controller import runtime as rt
from discovery_controller.testing import ControlPlane, async_eventually
from examples.tutorial.sites import Site, SiteSpec, sites


@pytest.mark.asyncio
async def test_a_site_follows_its_theme(
    control_plane: ControlPlane, client: rt.Client, namespace: str
) -> None:
    control_plane.install_crds(rt.crd_for(Site))
    home = rt.ObjectMeta(namespace=namespace, name="home")
    site = Site(metadata=home, spec=SiteSpec(title="Home", theme_ref=rt.LocalRef(name="dark")))
    theme = rt.ConfigMap(metadata=rt.ObjectMeta(namespace=namespace, name="dark"))

    async def becomes(reason: str | None) -> None:
        async def reached() -> bool:
            stored = await client.find(Site, site.key)
            ready = stored.status.condition("Ready") if stored else None
            return (ready.reason if ready else None) == reason

        await async_eventually(reached)

    async with rt.Manager(sites, config=client.config, namespace=namespace).running():
        await client.create(site)
        await becomes("ThemeMissing")
        await client.create(theme)
        await becomes("ThemeInvalid")
        await client.patch(rt.ConfigMap, theme.key, {"data": {"color": "black"}})
        await becomes("Succeeded")
        page = await client.get(rt.ConfigMap, site.key.sibling("home-page"))
        assert page.data == {"title": "Home", "color": "black"}
        await client.delete(Site, site.key)
        await becomes(None)
