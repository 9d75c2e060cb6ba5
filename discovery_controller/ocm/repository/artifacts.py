"""Finds the parts of a component version in a store. Each is checked against its digest."""

from dataclasses import dataclass

from discovery_controller.concurrency.budget import charge
from discovery_controller.formats.sizes import format_size
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.layout import ForeignArtifactError, OciManifest, Pointer
from discovery_controller.ocm.storage.store import AbsentError, ArtifactStore, ReadError, Requester

_MAX_CHUNKS = 1000


@dataclass(frozen=True, slots=True)
class ArtifactReader:
    store: ArtifactStore
    name: str
    caller: Requester

    async def content(self, pointer: Pointer, what: str) -> bytes:
        try:
            if pointer.is_manifest:
                data = (await self.store.manifest(self.name, pointer.digest, self.caller)).data
            else:
                data = await self.store.blob(self.name, pointer.digest, pointer.size, self.caller)
        except AbsentError as error:
            # The version exists but is broken, so the next repository must not be tried.
            raise ReadError(f"{what} is missing: {error}", status=error.status) from None
        await self.caller.process(lambda received: pointer.check(received, what), data)
        return data

    async def image_manifest(self, top: OciManifest) -> OciManifest:
        """The manifest that holds the descriptor: of an index, the first."""
        if top.config is not None:
            return top
        if top.manifests and top.manifests[0].media_type == layout.IMAGE_MANIFEST:
            data = await self.content(top.manifests[0], "the manifest")
            first = await self.caller.process(layout.parse_manifest, data)
            if first.config is not None:
                return first
        raise ForeignArtifactError(
            "the index does not begin with an OCI image manifest, so it is no component version"
        )

    async def descriptor_layer(self, top: OciManifest) -> Pointer:
        manifest = await self.image_manifest(top)
        if (layer := manifest.only_descriptor_layer()) is not None:
            return layer
        config = manifest.config
        if config is None or config.media_type not in layout.CONFIG_TYPES:
            shown = layout.shown_media_type(config and config.media_type)
            raise ForeignArtifactError(f"the artifact (config {shown}) is no component version")
        if config.size > layout.MAX_MANIFEST_BYTES:
            limit = format_size(layout.MAX_MANIFEST_BYTES)
            raise ReadError(f"the config blob is larger than the limit of {limit}")
        layer = await self.caller.process(
            layout.descriptor_pointer, await self.content(config, "the config blob")
        )
        if layer.media_type not in layout.DESCRIPTOR_TYPES:
            shown = layout.shown_media_type(layer.media_type)
            raise ReadError(f"the descriptor layer ({shown}) is in no known format")
        return layer

    async def version_at(self, tag: str) -> str | None:
        """The version that a tag holds; None for an alias or for anything but this component."""
        candidates = layout.versions_of(tag)
        try:
            stamped = await self.store.manifest(self.name, tag, self.caller)
            manifest = await self.caller.process(layout.parse_manifest, stamped.data)
            if manifest.annotation is None:
                manifest = await self.image_manifest(manifest)
        except (AbsentError, ForeignArtifactError):
            return None
        if manifest.annotation is not None:
            name, _, version = manifest.annotation.rpartition(":")
            return version if name == self.name and version in candidates else None
        if manifest.config is not None and manifest.config.media_type in layout.CONFIG_TYPES:
            return candidates[0]
        return None

    async def local_blob(self, manifest_digest: str, reference: str, limit: int) -> bytes:
        """`reference` is one digest, or those of consecutive chunks joined by commas."""
        digests = [digest.strip() for digest in reference.split(",", _MAX_CHUNKS)]
        if not all(map(layout.is_digest, digests)):
            raise ReadError("the localReference is not a digest")
        stamped = await self.store.manifest(self.name, manifest_digest, self.caller)
        if not layout.has_digest(stamped.data, manifest_digest):
            raise ReadError(f"the manifest does not match its digest {manifest_digest}")
        top = await self.caller.process(layout.parse_manifest, stamped.data)
        parts = (*top.manifests, *(await self.image_manifest(top)).layers)
        attached = {pointer.digest: pointer for pointer in parts}
        for digest in digests:
            if digest not in attached:
                raise ReadError(f"the local blob {digest} is no part of this component version")
        chunks = [attached[digest] for digest in digests]
        if (size := sum(chunk.size for chunk in chunks)) > limit:
            raise ReadError(
                f"the local blob ({size:,} bytes) is larger than the limit of {format_size(limit)}"
            )
        charge(2 * size)
        return b"".join([await self.content(chunk, "the local blob") for chunk in chunks])
