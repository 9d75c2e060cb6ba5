"""Reads what a descriptor points to: images, charts and other artifacts, in any repository."""

from dataclasses import dataclass

from discovery_controller.concurrency.budget import charge
from discovery_controller.formats.sizes import format_size
from discovery_controller.ocm.repository.errors import RepositoryError
from discovery_controller.ocm.repository.source import RepositoryReader
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.store import ReadError, Requester

# A chart has a provenance file beside it, and a Flux artifact may have other layers.
_CONTENT_TYPES = (
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    "application/vnd.cncf.flux.content.v1.tar+gzip",
)


def content_layer(manifest: bytes, limit: int) -> layout.Pointer:
    """The layer that is the artifact's content: a chart's, a Flux artifact's, or the first."""
    try:
        layers = layout.layers_of(manifest)
    except ReadError as error:
        raise RepositoryError(str(error)) from None
    if not layers:
        raise RepositoryError("the artifact has no layer: is it an index of several?")
    layer = next((each for each in layers if each.media_type in _CONTENT_TYPES), layers[0])
    if layer.size > limit:
        raise RepositoryError(
            f"the artifact ({layer.size:,} bytes) is larger than the limit of {format_size(limit)}"
        )
    return layer


@dataclass(frozen=True, slots=True)
class Artifacts:
    """One OCI repository, read with a tenant's credentials. Raises `RepositoryError`."""

    _source: RepositoryReader
    _name: str
    _caller: Requester

    async def tags(self) -> list[str]:
        return await self._source.tags(self._name, self._caller)

    async def manifest(self, reference: str) -> bytes:
        return await self._source.manifest(self._name, reference, self._caller)

    async def content(self, manifest: bytes, *, limit: int) -> bytes:
        layer = content_layer(manifest, limit)
        charge(2 * layer.size)
        return await self._source.layer(self._name, layer, self._caller)
