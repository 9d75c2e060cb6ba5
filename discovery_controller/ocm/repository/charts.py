"""Finds a chart in the index of a Helm repository."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urljoin

from discovery_controller.concurrency.budget import charge, charged
from discovery_controller.concurrency.threads import InThread
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.text import decode_text, shown
from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.ocm.repository.catalog import OcmCatalog
from discovery_controller.ocm.repository.errors import NotFoundError, RepositoryError
from discovery_controller.ocm.semver import Constraint, SemverError, Version
from discovery_controller.ocm.storage import layout

MAX_INDEX_BYTES = 32 * MIB
_MAX_INDEX_VALUES = 2_000_000
# While it is parsed, an index takes so many times its text.
_INDEX_GROWTH = 10


@dataclass(frozen=True, slots=True)
class Chart:
    catalog: OcmCatalog
    version: str
    url: str
    digest: str
    """As the index gives it, or empty."""

    async def download(self, *, limit: int) -> bytes:
        if self.url.startswith("oci://"):
            artifacts = await self.catalog.artifacts_at(self.url)
            manifest = await artifacts.manifest(self.version.replace("+", "_"))
            return await artifacts.content(manifest, limit=limit)
        data = await self.catalog.download(self.url, limit=limit)
        charge(len(data))
        if self.digest and layout.digest_of(data) != self.digest:
            raise RepositoryError(f"the chart does not match the index's digest {self.digest}")
        return data


def newest_of(versions: Iterable[str], wanted: str) -> str | None:
    """`wanted` if it is there, or else the highest version in that range. Empty means any."""
    versions = list(versions)
    if wanted in versions:
        return wanted
    try:
        constraint = Constraint.parse(wanted or "*")
    except SemverError as error:
        raise RepositoryError(f"{shown(wanted)!r} is no version or range: {error}") from None
    parsed = filter(None, map(Version.try_parse, versions))
    return getattr(max(filter(constraint.matches, parsed), default=None), "text", None)


async def find_chart(
    catalog: OcmCatalog,
    repository: str,
    name: str,
    wanted: str,
    in_thread: InThread,
) -> Chart:
    folder = repository.rstrip("/") + "/"
    index = await catalog.download(f"{folder}index.yaml", limit=MAX_INDEX_BYTES)
    with charged(_INDEX_GROWTH * len(index)):
        entries: dict[str, Any] = await in_thread(partial(_entries, index, name))
    if (version := newest_of(entries, wanted)) is None:
        raise NotFoundError(f"the Helm repository has no chart {shown(name)} {shown(wanted)}")
    digest = str(entries[version].get("digest") or "").removeprefix("sha256:")
    url = urljoin(folder, str(entries[version]["urls"][0]))
    return Chart(catalog, version, url, digest and f"sha256:{digest}")


def _entries(index: bytes, name: str) -> dict[str, Any]:
    try:
        listed = load_yaml(decode_text(index), max_values=_MAX_INDEX_VALUES)["entries"].get(name)
        return {str(each["version"]): each for each in listed or () if each["urls"][0]}
    except FormatError as error:
        raise RepositoryError(f"the Helm repository's index.yaml cannot be read: {error}") from None
    except (LookupError, TypeError, AttributeError):
        raise RepositoryError("the server's index.yaml is not that of a Helm repository") from None
