"""Prints each resource's name below a root, read by gardener-ocm. Runs in the peer's environment.

Arguments: REPOSITORY COMPONENT VERSION AT_A_TIME. With 1, this is the library's own walker. With
more, it is a concurrent walk written here around the library's reader.
"""
# mypy: disable-error-code="import-not-found"

import asyncio
import logging
import sys
from typing import Any

import oci.client_async
import ocm
import ocm.iter_async
import ocm.retrieve_async
import yaml

# The library has no setting for libyaml, and takes several times as long to parse without it.
yaml.SafeLoader = yaml.CSafeLoader  # type: ignore[assignment,misc]
logging.disable(logging.WARNING)


async def _own_walker(lookup: Any, root: Any) -> None:
    async for node in ocm.iter_async.iter_resources((await lookup(root)).component, lookup):
        print(node.resource.name)


async def _concurrent_walk(lookup: Any, root: Any, at_a_time: int) -> None:
    slots, seen = asyncio.Semaphore(at_a_time), {root}

    async def visit(id: Any) -> None:
        async with slots:
            component = (await lookup(id)).component
        for resource in component.resources:
            print(resource.name)
        for reference in component.componentReferences:
            child = ocm.ComponentIdentity(reference.componentName, reference.version)
            if child not in seen:
                seen.add(child)
                visits.create_task(visit(child))

    async with asyncio.TaskGroup() as visits:
        visits.create_task(visit(root))


async def main(repository: str, name: str, version: str, at_a_time: str) -> None:
    client = oci.client_async.Client()
    # No cache in front of it: in a tree each version is asked for once.
    lookup = ocm.retrieve_async.oci_component_descriptor_lookup(
        lambda _: [repository], client, default_absent_ok=False
    )
    root = ocm.ComponentIdentity(name, version)
    async with client.session:
        if at_a_time == "1":
            await _own_walker(lookup, root)
        else:
            await _concurrent_walk(lookup, root, int(at_a_time))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
