"""Prints who scaled what, from the API server's audit webhook.

python examples/scale_recorder.py 127.0.0.1:9443 tls.crt tls.key token

docs/write/subresources.md shows how to point an API server at it.
"""

import argparse
import asyncio
from pathlib import Path

from discovery_controller.runtime import ControllerError, Manager
from discovery_controller.runtime.audit import AuditedChange, AuditWebhook


async def record(change: AuditedChange) -> None:
    if change.patch is None or change.unchanged:
        return
    who = change.user.name
    if change.impersonator is not None:
        who = f"{change.impersonator.name} as {who}"
    what = f"{change.resource}.{change.group}".rstrip(".")
    print(
        f"{change.time:%Y-%m-%dT%H:%M:%SZ} {who} scaled {what} {change.key}:",
        f"{change.patch.path} = {change.patch.value}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints who scaled what.")
    parser.add_argument("address", help="host:port to listen on")
    parser.add_argument("certificate", type=Path, help="the serving certificate")
    parser.add_argument("key", type=Path, help="its key")
    parser.add_argument("token", type=Path, help="a file with the token that the sender shows")
    options = parser.parse_args()

    webhook = AuditWebhook(
        certificate_file=options.certificate, key_file=options.key, token_file=options.token
    )
    manager = Manager(name="scale-recorder")
    try:
        webhook.serve(manager, options.address, record)
        asyncio.run(manager.run())
    except ControllerError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
