"""Fetches the content of a resource, and checks it against the digest that a signature covers."""

import sys
from dataclasses import dataclass
from functools import partial

import orjson

from discovery_controller.concurrency.threads import InThread
from discovery_controller.formats.archive import iter_archive
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.text import shown
from discovery_controller.ocm.descriptor.access import (
    AddressError,
    NoAddressError,
    OciAddress,
    Origin,
    access_kind,
)
from discovery_controller.ocm.descriptor.image import artifact_address, is_stored_as_manifest
from discovery_controller.ocm.descriptor.model import digest_of
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.repository import Fetched, OcmCatalog
from discovery_controller.ocm.repository.charts import find_chart
from discovery_controller.ocm.repository.contents import Artifacts, content_layer
from discovery_controller.ocm.storage import layout

_OF_MANIFEST = "ociArtifactDigest/v1"
_OF_BLOB = "genericBlobDigest/v1"
_NORMALISATIONS = (_OF_BLOB, _OF_MANIFEST)
_INDEX_FILES = ("index.json", "artifact-descriptor.json")


class ContentError(OcmError):
    """The content is not what the descriptor says. A retry does not mend that."""


class UnsupportedAccessError(ContentError):
    """The access is of a type that is not read here."""


@dataclass(frozen=True, slots=True)
class Content:
    """The content of one resource. Every method raises OcmError."""

    catalog: OcmCatalog
    fetched: Fetched
    resource: Json
    in_thread: InThread

    def __str__(self) -> str:
        return f"resource {shown(self.resource['name'])} of {self.fetched.descriptor.id}"

    @property
    def origin(self) -> Origin:
        return Origin(self.fetched.repository, self.fetched.descriptor.id.name)

    @property
    def _access(self) -> Json:
        return self.resource["access"] or {}

    @property
    def is_local(self) -> bool:
        return access_kind(self._access) == "localblob"

    @property
    def _is_in_chart_repository(self) -> bool:
        url = str(self._access.get("helmRepository"))
        return access_kind(self._access) == "helm" and not url.startswith("oci://")

    async def read(self, *, limit: int) -> bytes:
        """The blob, or of an artifact such as a chart, the layer that is its content."""
        access = self._access
        if self._is_in_chart_repository:
            name, _, version = str(access.get("helmChart")).partition(":")
            wanted = str(access.get("version") or version)
            chart = await find_chart(
                self.catalog, access["helmRepository"], name, wanted, self.in_thread
            )
            blob = await chart.download(limit=limit)
        elif self.is_local and not is_stored_as_manifest(access):
            blob = await self.catalog.local_blob(self.fetched, access, limit=limit)
            if _is_artifact_set(access):
                unpacked: bytes = await self.in_thread(partial(self._unpack, blob, limit))
                return unpacked
        else:
            artifacts, manifest = await self._manifest()
            return await artifacts.content(manifest, limit=limit)
        await self.in_thread(partial(self._check, blob, "blob"))
        return blob

    async def resolve(self, *, limit: int) -> str:
        """Check that the content is there and is right, and return its digest.

        Of an artifact only the manifest is read, since that pins the rest.
        """
        if self._is_in_chart_repository or (
            self.is_local and not is_stored_as_manifest(self._access)
        ):
            blob = await self.read(limit=limit)
            return digest_of(self.resource) or layout.digest_of(blob)
        manifest = (await self._manifest())[1]
        return digest_of(self.resource) or layout.digest_of(manifest)

    async def pinned(self, *, limit: int) -> Json:
        """The resource after `resolve`, with the digest in it and in its image's address.

        As upstream, this looks only at an access that names an image or a chart.
        """
        address = self._access.get("imageReference")
        if not isinstance(address, str) and access_kind(self._access) != "helm":
            return self.resource
        digest, resource = await self.resolve(limit=limit), dict(self.resource)
        if not digest_of(resource):
            algorithm, _, value = digest.partition(":")
            resource["digest"] = {
                "hashAlgorithm": algorithm.upper().replace("SHA", "SHA-"),
                "normalisationAlgorithm": _OF_BLOB,
                "value": value,
            }
        if isinstance(address, str) and "@" not in address:
            resource["access"] = {**self._access, "imageReference": f"{address}@{digest}"}
        return resource

    async def _manifest(self) -> tuple[Artifacts, bytes]:
        if self.is_local:
            reference = str(self._access.get("localReference"))
            if not layout.is_digest(reference):
                raise ContentError("its localReference is not a digest")
            artifacts = await self.catalog.artifacts_beside(self.fetched)
        else:
            try:
                address = artifact_address(self._access, self.origin)
                parsed = OciAddress.parse(address)
            except NoAddressError as error:
                raise UnsupportedAccessError(str(error)) from None
            except AddressError as error:
                raise ContentError(str(error)) from None
            reference = parsed.digest or parsed.tag or "latest"
            artifacts = await self.catalog.artifacts_at(address)
        manifest = await artifacts.manifest(reference)
        # For a Helm access the first OCM tools hash the chart, and not its manifest.
        is_helm = access_kind(self._access) == "helm"
        if not is_helm or digest_of(self.resource) != content_layer(manifest, sys.maxsize).digest:
            self._check(manifest, "manifest")
        return artifacts, manifest

    def _check(self, data: bytes, what: str) -> None:
        """A download is checked only against its access, which no signature covers."""
        if not (wanted := digest_of(self.resource).lower()):
            return
        if (algorithm := self.resource["digest"]["normalisationAlgorithm"]) not in _NORMALISATIONS:
            raise ContentError(f"its digest is a {shown(algorithm)}, which is not supported")
        if not layout.is_digest(wanted):
            raise ContentError(f"its digest {shown(wanted, 140)} is no SHA-256 or SHA-512 digest")
        if not layout.has_digest(data, wanted):
            raise ContentError(
                f"digest mismatch: the descriptor says {wanted}, but the {what} hashes to "
                f"{layout.digest_of(data, wanted.partition(':')[0])}"
            )

    def _unpack(self, archive: bytes, limit: int) -> bytes:
        """The first OCM tools pack an artifact as a tar of an OCI layout."""
        try:
            files = {m.name.replace("/", "."): m.read() for m in iter_archive(archive, limit=limit)}
            blobs = {name: data for name, data in files.items() if name.startswith("blobs.")}
            index = orjson.loads(next(files[name] for name in _INDEX_FILES if name in files))
            main = (index.get("annotations") or {}).get("software.ocm/main")
            digests = {
                layout.digest_of(data, name.split(".")[1]): data for name, data in blobs.items()
            }
            manifest = digests[main or index["manifests"][0]["digest"]]
            of_manifest = (self.resource.get("digest") or {}).get("normalisationAlgorithm")
            self._check(
                *((manifest, "manifest") if of_manifest == _OF_MANIFEST else (archive, "blob"))
            )
            if "layers" not in orjson.loads(manifest):
                return manifest
            return digests[content_layer(manifest, limit).digest]
        except FormatError as error:
            raise ContentError(f"its archive cannot be read: {error}") from None
        except (LookupError, ValueError, TypeError, AttributeError, StopIteration):
            raise ContentError("its archive is no whole OCI layout") from None


def _is_artifact_set(access: Json) -> bool:
    media_type = str(access.get("mediaType"))
    return "+tar" in media_type and any(
        w in media_type for w in (".manifest.", ".index.", ".layout.")
    )
