"""Finds a resource in a Component's graph, and checks each digest on the way down to it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from discovery_controller.api.installation import OcmSource
from discovery_controller.catalogs import Catalogs, ResolvedComponent
from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.errors import shown
from discovery_controller.lifecycle.manifests.manifest import NO_HELM, NO_KUSTOMIZE
from discovery_controller.ocm.descriptor.model import ComponentId, has_digest, identity_of
from discovery_controller.ocm.errors import DigestError
from discovery_controller.ocm.repository import Fetched, OcmCatalog
from discovery_controller.ocm.signing.digest import V3, V4ALPHA1, hash_bytes
from discovery_controller.ocm.signing.digest_legacy import matches_digest
from discovery_controller.runtime import Json

_BLOB_DIGEST = "genericBlobDigest/v1"


@dataclass(frozen=True, slots=True)
class Located:
    fetched: Fetched
    resource: Json

    def __str__(self) -> str:
        return f"resource {shown(self.resource['name'])} of {self.fetched.descriptor.id}"

    def check(self, blob: bytes) -> None:
        """The blob has been checked against its address, which no signature covers. This is."""
        if not has_digest(self.resource):
            return
        digest = self.resource["digest"]
        if (algorithm := digest["normalisationAlgorithm"]) != _BLOB_DIGEST:
            raise ManifestError(f"its digest is a {shown(algorithm)}, not a {_BLOB_DIGEST}")
        try:
            actual = hash_bytes(blob, digest["hashAlgorithm"])
        except DigestError as error:
            raise ManifestError(str(error)) from None
        if actual != digest["value"].lower():
            raise ManifestError(
                f"digest mismatch: the descriptor says {shown(digest['value'], 128)}, but the "
                f"blob hashes to {actual}"
            )


async def locate(
    catalogs: Catalogs,
    catalog: OcmCatalog,
    resolved: ResolvedComponent,
    source: OcmSource,
    not_before: float,
) -> Located:
    """Raises ManifestError or OcmError."""
    namespace = resolved.component.key.namespace
    signed = bool(resolved.component.spec.verify)

    async def fetch(id: ComponentId, digest: Json | None, *, root: bool = False) -> Fetched:
        # A mismatch with a cached tag may only mean that the version has been pushed again.
        for trusted_since in (not_before, time.monotonic()):
            fetched = await catalog.fetch(id, not_before=trusted_since, from_base=root)
            if digest is None or await catalogs.off_loop(
                namespace, partial(matches_digest, fetched.descriptor, digest)
            ):
                return fetched
        pinned_by = "the Component's status" if root else "the reference to it"
        raise ManifestError(f"digest mismatch: {id} is not what {pinned_by} pins")

    def pin_of(element: Json, what: str) -> Json | None:
        pin: Json | None = element["digest"] if has_digest(element) else None
        if pin is None and signed:
            raise ManifestError(f"{what} has no digest, so the signature does not cover it")
        # Older normalisations cannot be recomputed here. That matters only below a signature.
        checkable = pin is not None and pin["normalisationAlgorithm"] in (V4ALPHA1, V3)
        return pin if checkable or signed else None

    root = {"digest": resolved.digest.to_json()} if resolved.digest else {}
    fetched = await fetch(resolved.root, pin_of(root, str(resolved.root)), root=True)
    for wanted in source.reference_path or ():
        descriptor = fetched.descriptor
        references = [reference.document for reference in descriptor.references]
        reference = _only_match(references, wanted, "reference", descriptor.id)
        target = ComponentId(reference["componentName"], reference["version"])
        fetched = await fetch(target, pin_of(reference, f"the reference to {target}"))
    descriptor = fetched.descriptor
    resource = _only_match(descriptor.resources, source.resource, "resource", descriptor.id)
    located = Located(fetched, resource)
    pin_of(resource, str(located))
    _check_kind(located)
    return located


def _only_match(
    elements: Sequence[Json], wanted: Mapping[str, str], what: str, within: ComponentId
) -> Json:
    found = [each for each in elements if wanted.items() <= identity_of(each).items()]
    # A bare name means the element without an extra identity, if there is one.
    exact = [each for each in found if identity_of(each).keys() <= {*wanted, "version"}]
    if len(chosen := exact or found) == 1:
        return chosen[0]
    problem = f"several {what}s that match" if found else f"no {what}"
    choices = "; ".join(_spelled(identity_of(each)) for each in (found or elements)[:10])
    raise ManifestError(f"{within} has {problem} {_spelled(wanted)}; it has: {choices or 'none'}")


def _spelled(identity: Mapping[str, str]) -> str:
    return shown(",".join(f"{name}={value}" for name, value in sorted(identity.items())), 200)


def _check_kind(located: Located) -> None:
    access = located.resource["access"] or {}
    access_type = str(access.get("type", "none"))
    described = f"{located.resource['type']} {access_type} {access.get('mediaType', '')}".lower()
    for word, refusal in (("helm", NO_HELM), ("kustomiz", NO_KUSTOMIZE)):
        if word in described:
            raise ManifestError(f"{located}: {refusal}")
    if access_type.lower().removesuffix("/v1") != "localblob":
        raise ManifestError(f"{located} has the access {shown(access_type)}, not localBlob")
