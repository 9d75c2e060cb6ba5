"""The operator that docs/tutorial.md builds."""

import asyncio

from discovery_controller import runtime as rt


class SiteSpec(rt.Model):
    title: str
    """Shown at the top of the page."""
    theme_ref: rt.LocalRef
    """A ConfigMap with the key `color`."""


class SiteStatus(rt.Status):
    page: str | None = None
    """The ConfigMap that holds the rendered page."""


class Site(rt.Resource[SiteSpec, SiteStatus], api_version="web.example/v1"):
    """A page in a shared theme."""


async def reconcile(site: Site, ctx: rt.Context[SiteStatus]) -> rt.Result:
    theme = ctx.cache.get(rt.ConfigMap, site.key.sibling(site.spec.theme_ref.name))
    if theme is None:
        return rt.Result.waiting("ThemeMissing", f"create ConfigMap {site.spec.theme_ref.name}")
    color = (theme.data or {}).get("color")
    if color is None:
        raise rt.TerminalError("ThemeInvalid", f"ConfigMap {theme.key} needs the key color")
    page = rt.ConfigMap(
        metadata=rt.ObjectMeta(name=f"{site.key.name}-page"),
        data={"title": site.spec.title, "color": color},
    )
    await ctx.client.apply(page, owner=site)
    ctx.status.page = page.metadata.name
    return rt.Result.done()


async def cleanup(site: Site, ctx: rt.Context[SiteStatus]) -> rt.Result:
    ctx.events.normal("Retired", f"{site.spec.title} is going offline")
    return rt.Result.done()


by_theme = rt.Index(Site, lambda site: [site.key.sibling(site.spec.theme_ref.name)])

sites = (
    rt.Controller.for_(Site, when=rt.generation_changed)
    .owns(rt.ConfigMap)
    .watches(rt.ConfigMap, enqueue=by_theme)
    .finalize("web.example/retire", cleanup)
    .build(reconcile, workers=8)
)

if __name__ == "__main__":
    manager = rt.Manager(
        sites,
        name="site-operator",
        lease="sites.web.example",
        metrics_address=":8080",
        probe_address=":8081",
    )
    asyncio.run(manager.run())
