"""Keeps a chart's output in a Secret, since a second render would make new passwords.

The Installation's status holds the output's hash, so a Secret that someone has edited is not used.
"""

import base64
import hashlib
import lzma
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from discovery_controller.api import Installation
from discovery_controller.concurrency.budget import charge, charged
from discovery_controller.concurrency.threads import InThread
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.errors import cause_of
from discovery_controller.lifecycle.manifests.read import MAX_SOURCE_BYTES
from discovery_controller.runtime import ApiError, Client, Key, ReconcileError, Secret
from discovery_controller.sources.bundles import UNAVAILABLE

_KEY = "output.xz"
_LARGEST_SECRET = MIB
# What packing takes at this level.
_LEVEL, _PACKER_BYTES = 3, 32 * MIB


@dataclass(frozen=True, slots=True)
class StoredRender:
    installation: Installation
    client: Client
    inputs: bytes
    """A hash of all that the output was made from."""
    in_thread: InThread

    @property
    def key(self) -> Key:
        return self.installation.key.sibling(f"render-{self.installation.metadata.uid}")

    async def find(self) -> bytes | None:
        """The packed output, if it is the one that the status names and is for these inputs."""
        if self.installation.status.render is None:
            return None
        try:
            secret = await self.client.find(Secret, self.key)
        except ApiError as error:
            raise self._failure("read", error) from None
        with suppress(ValueError):
            packed = secret and secret.value(_KEY)
            if packed and self._hash(packed) == self.installation.status.render:
                return packed
        return None

    async def unpack(self, packed: bytes) -> bytes:
        with charged(2 * MAX_SOURCE_BYTES):
            output: bytes = await self.in_thread(partial(lzma.decompress, packed))
        charge(len(output))
        return output

    async def store(self, output: bytes) -> None:
        """Also sets `status.render`, which is written before any object is."""
        with charged(_PACKER_BYTES):
            packed = await self.in_thread(partial(lzma.compress, output, preset=_LEVEL))
        if len(packed) > _LARGEST_SECRET:
            raise ManifestError(
                f"packed, the chart's output is over the {format_size(_LARGEST_SECRET)} that a "
                "Secret holds: install its CRDs apart"
            )
        owner, served = self.installation, self.installation.resource_type
        reference = {"apiVersion": served.api_version, "kind": served.kind}
        reference |= {"name": owner.key.name, "uid": owner.metadata.uid}
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {**self.key._asdict(), "ownerReferences": [reference]},
            "data": {_KEY: base64.b64encode(packed).decode()},
        }
        try:
            await self.client.raw(Secret).apply(secret)
        except ApiError as error:
            raise self._failure("written", error) from None
        owner.status.render = self._hash(packed)

    def _hash(self, packed: bytes) -> str:
        return hashlib.sha256(self.inputs + packed).hexdigest()

    def _failure(self, done: str, error: ApiError) -> ReconcileError:
        subject = f"the Secret {self.key.name}, which keeps the chart's output,"
        return ReconcileError(
            UNAVAILABLE, f"{subject} cannot be {done}: {cause_of(error, secret=True)}"
        )
