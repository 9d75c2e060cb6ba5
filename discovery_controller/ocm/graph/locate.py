"""Finds a resource below a root component version, checking each digest on the way down."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from discovery_controller.concurrency.threads import InThread
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.text import shown
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.model import ComponentId, has_digest, identity_of
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.content import Content
from discovery_controller.ocm.repository import Fetched, OcmCatalog
from discovery_controller.ocm.signing.digest import NORMALISATIONS, has_no_access, matches_digest
from discovery_controller.ocm.signing.verify import verify_signature

Identity = Mapping[str, str]


class LocateError(OcmError):
    """An identity matches no element or several, or a digest is missing or wrong.

    Unlike a failure to reach a repository, this does not go away with a retry.
    """


@dataclass(frozen=True, slots=True)
class Locator:
    """Every method raises OcmError."""

    catalog: OcmCatalog
    keys: Sequence[PublicKey]
    """The signatures that the root must have. With any, every step below it needs a digest."""
    not_before: float
    """A tag that was last checked before this time is checked again."""
    in_thread: InThread

    async def root(self, id: ComponentId, pin: Json | None) -> Fetched:
        digest = self._pin_of({"digest": pin}, str(id)) if pin else None
        fetched = await self._fetch(id, digest, is_root=True)
        for key in self.keys:
            await self.in_thread(partial(verify_signature, fetched.descriptor, *key))
        return fetched

    async def find(
        self, fetched: Fetched, path: Sequence[Identity], resource: Identity, *, whole: bool = False
    ) -> Content:
        """With `whole`, as upstream, each identity is given in full and the first match counts."""
        for wanted in path:
            descriptor = fetched.descriptor
            references = [reference.document for reference in descriptor.references]
            reference = _match(references, wanted, "reference", descriptor.id, whole)
            target = ComponentId(reference["componentName"], reference["version"])
            digest = self._pin_of(reference, f"the reference to {target}")
            fetched = await self._fetch(target, digest)
        descriptor = fetched.descriptor
        found = _match(descriptor.resources, resource, "resource", descriptor.id, whole)
        content = Content(self.catalog, fetched, found, self.in_thread)
        if not has_no_access(found):
            self._pin_of(found, str(content))  # Refuses one that the signature does not cover.
        return content

    async def _fetch(
        self, id: ComponentId, digest: Json | None, *, is_root: bool = False
    ) -> Fetched:
        # A mismatch with a cached tag may only mean that the version has been pushed again.
        for trusted_since in (self.not_before, time.monotonic()):
            fetched = await self.catalog.fetch(id, not_before=trusted_since, from_base=is_root)
            if digest is None or await self.in_thread(
                partial(matches_digest, fetched.descriptor, digest)
            ):
                return fetched
        pinned_by = "the Component's status" if is_root else "the reference to it"
        raise LocateError(f"digest mismatch: {id} is not what {pinned_by} pins")

    def _pin_of(self, element: Json, what: str) -> Json | None:
        digest: Json | None = element["digest"] if has_digest(element) else None
        if digest is None and self.keys:
            raise LocateError(f"{what} has no digest, so the signature does not cover it")
        # Older normalisations cannot be recomputed here, which is an error only below a signature.
        checkable = digest is not None and digest["normalisationAlgorithm"] in NORMALISATIONS
        return digest if checkable or self.keys else None


def _match(
    elements: Sequence[Json], wanted: Identity, what: str, within: ComponentId, whole: bool
) -> Json:
    found = [each for each in elements if wanted.items() <= identity_of(each).items()]
    # A bare name means the element without an extra identity, if there is one.
    exact = [each for each in found if identity_of(each).keys() <= {*wanted, "version"}]
    if len(chosen := exact[:1] if whole else exact or found) == 1:
        return chosen[0]
    problem = f"several {what}s that match" if chosen else f"no {what}"
    choices = "; ".join(_spelled(identity_of(each)) for each in (found or elements)[:10])
    raise LocateError(f"{within} has {problem} {_spelled(wanted)}; it has: {choices or 'none'}")


def _spelled(identity: Identity) -> str:
    return shown(",".join(f"{name}={value}" for name, value in sorted(identity.items())), 200)
