"""Installs conda-forge packages: `python -m ...conda CACHE PACKAGE PREFIX [PACKAGE PREFIX]...`."""

import asyncio
import os
import sys
from pathlib import Path


async def _install(cache: Path, prefixes: dict[str, str]) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    gateway = Gateway(cache_dir=cache / ".index")
    machine = VirtualPackage.detect()
    # Solved one by one: the programs share nothing, so their dependencies need not agree.
    solutions = {
        prefix: await solve(["conda-forge"], [package], gateway=gateway, virtual_packages=machine)
        for package, prefix in prefixes.items()
    }
    async with asyncio.TaskGroup() as installs:
        for prefix, records in solutions.items():
            installs.create_task(
                install(records, prefix, cache_dir=cache / ".packages", show_progress=False)
            )


if __name__ == "__main__":
    pairs = sys.argv[2:]
    asyncio.run(_install(Path(sys.argv[1]), dict(zip(pairs[::2], pairs[1::2], strict=True))))
    # rattler's native threads can crash the interpreter while it finalizes.
    os._exit(0)
