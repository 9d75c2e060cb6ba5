"""Finds a resource below a root component version, checking each digest on the way down."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from discovery_controller.formats.json_types import Json
from discovery_controller.formats.text import shown
from discovery_controller.ocm.descriptor.model import ComponentId, has_digest, identity_of
from discovery_controller.ocm.errors import DigestError, OcmError
from discovery_controller.ocm.repository import Fetched, OcmCatalog
from discovery_controller.ocm.signing.digest import NORMALISATIONS, hash_bytes, matches_digest

_BLOB_DIGEST = "genericBlobDigest/v1"


class LocateError(OcmError):
    """An identity matches no element or several, or a digest is missing or wrong.

    Unlike a failure to reach a repository, this does not go away with a retry.
    """


@dataclass(frozen=True, slots=True)
class Located:
    """A resource, and the component version that declares it."""

    fetched: Fetched
    resource: Json

    def __str__(self) -> str:
        return f"resource {shown(self.resource['name'])} of {self.fetched.descriptor.id}"

    def check(self, blob: bytes) -> None:
        """Compares the blob with the resource's digest, if it has one.

        The download checked the blob only against its access, which no signature covers.
        """
        if not has_digest(self.resource):
            return
        digest = self.resource["digest"]
        if (algorithm := digest["normalisationAlgorithm"]) != _BLOB_DIGEST:
            raise LocateError(f"its digest is a {shown(algorithm)}, not a {_BLOB_DIGEST}")
        try:
            actual = hash_bytes(blob, digest["hashAlgorithm"])
        except DigestError as error:
            raise LocateError(str(error)) from None
        if actual != digest["value"].lower():
            raise LocateError(
                f"digest mismatch: the descriptor says {shown(digest['value'], 128)}, but the "
                f"blob hashes to {actual}"
            )


async def locate(
    catalog: OcmCatalog,
    root: ComponentId,
    *,
    pin: Json | None,
    signed: bool,
    reference_path: Sequence[Mapping[str, str]],
    resource: Mapping[str, str],
    not_before: float,
    in_thread: Callable[[Callable[[], bool]], Awaitable[bool]],
) -> Located:
    """Follows the identities in `reference_path` from the root to `resource`, or raises OcmError.

    `pin` is the digest that the root must have. `signed` says that a signature covers the pin, in
    which case every step needs a digest. A tag that was last checked before `not_before` is
    checked again. Descriptors are hashed through `in_thread`, to keep the event loop free.
    """

    async def fetch(id: ComponentId, digest: Json | None, *, is_root: bool = False) -> Fetched:
        # A mismatch with a cached tag may only mean that the version has been pushed again.
        for trusted_since in (not_before, time.monotonic()):
            fetched = await catalog.fetch(id, not_before=trusted_since, from_base=is_root)
            if digest is None or await in_thread(
                partial(matches_digest, fetched.descriptor, digest)
            ):
                return fetched
        pinned_by = "the Component's status" if is_root else "the reference to it"
        raise LocateError(f"digest mismatch: {id} is not what {pinned_by} pins")

    def pin_of(element: Json, what: str) -> Json | None:
        digest: Json | None = element["digest"] if has_digest(element) else None
        if digest is None and signed:
            raise LocateError(f"{what} has no digest, so the signature does not cover it")
        # Older normalisations cannot be recomputed here, which is an error only below a signature.
        checkable = digest is not None and digest["normalisationAlgorithm"] in NORMALISATIONS
        return digest if checkable or signed else None

    fetched = await fetch(root, pin_of({"digest": pin} if pin else {}, str(root)), is_root=True)
    for wanted in reference_path:
        descriptor = fetched.descriptor
        references = [reference.document for reference in descriptor.references]
        reference = _only_match(references, wanted, "reference", descriptor.id)
        target = ComponentId(reference["componentName"], reference["version"])
        fetched = await fetch(target, pin_of(reference, f"the reference to {target}"))
    descriptor = fetched.descriptor
    found = _only_match(descriptor.resources, resource, "resource", descriptor.id)
    located = Located(fetched, found)
    pin_of(found, str(located))  # Refuses a resource that the signature does not cover.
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
    raise LocateError(f"{within} has {problem} {_spelled(wanted)}; it has: {choices or 'none'}")


def _spelled(identity: Mapping[str, str]) -> str:
    return shown(",".join(f"{name}={value}" for name, value in sorted(identity.items())), 200)
