"""The read side of the OCI distribution API, as a store of component artifacts."""

import re

from yarl import URL

from discovery_controller.concurrency.budget import hold
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.ocm.repository_spec import OciSpec
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.oci.redirects import resolve_url
from discovery_controller.ocm.storage.oci.retry import Exchange, PausedError
from discovery_controller.ocm.storage.oci.transport import RegistryRequest, Response
from discovery_controller.ocm.storage.store import AbsentError, ReadError, Requester, Stamped

MAX_TAG_LIST_BYTES = 8 * MIB
MAX_TAG_PAGES = 1000
MAX_TAGS = 100_000
# Parsed, a list of short tags takes so many times its text.
_TAG_LIST_GROWTH = 10

_MANIFEST_TYPES = f"{layout.IMAGE_MANIFEST}, {layout.IMAGE_INDEX}"
_MANIFEST_TOO_LARGE = (
    f"the manifest is larger than the limit of {format_size(layout.MAX_MANIFEST_BYTES)}"
)
_TAGS_TOO_LARGE = (
    f"the tag list is past the limit of {MAX_TAGS:,} tags, {MAX_TAG_PAGES:,} pages or "
    f"{format_size(MAX_TAG_LIST_BYTES)}"
)
# Whatever matches these needs no escaping in a URL, and cannot leave its place in the path.
_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)*", re.ASCII)
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_MAX_NAME_LENGTH = 1024
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_REL = re.compile(r";\s*rel\s*=", re.IGNORECASE)
_REL_NEXT = re.compile(r';\s*rel\s*=\s*(?:next\b|"[^"]*\bnext\b)', re.IGNORECASE)


class RegistryClient:
    def __init__(self, spec: OciSpec, exchange: Exchange) -> None:
        self.bulk = exchange.pace.bulk
        self._origin = spec.origin
        self._prefix = f"{spec.prefix}/{layout.NAME_PREFIX}".lstrip("/")
        self._path = spec.prefix
        self._exchange = exchange

    async def manifest(self, name: str, reference: str, caller: Requester) -> Stamped:
        if not _TAG.fullmatch(reference) and not layout.is_digest(reference):
            raise AbsentError("the version cannot be a registry tag")
        repository = self._repository(name)
        request = RegistryRequest(
            "manifest",
            self._url(f"{repository}/manifests/{reference}"),
            layout.MAX_MANIFEST_BYTES,
            _MANIFEST_TOO_LARGE,
            accept=_MANIFEST_TYPES if name else ", ".join(layout.MANIFEST_TYPES),
        )
        response = await self._exchange.get(request, repository, caller.tenant)
        announced = response.headers.get("Docker-Content-Digest", "")
        if layout.is_digest(announced) and not layout.has_digest(response.body, announced):
            raise ReadError(f"the manifest does not match its digest {announced}: it was edited")
        return Stamped(response.body, response.sent_at)

    async def blob(self, name: str, digest: str, size: int, caller: Requester) -> bytes:
        repository = self._repository(name)
        too_large = f"the blob {digest} is longer than its size of {size:,} bytes: it was edited"
        request = RegistryRequest(
            "blob", self._url(f"{repository}/blobs/{digest}"), size, too_large
        )
        return (await self._exchange.get(request, repository, caller.tenant)).body

    async def tags(self, name: str, caller: Requester) -> list[str]:
        repository = self._repository(name)
        # No page size is asked for: some registries then cut the list short without a Link.
        url: URL | None = self._url(f"{repository}/tags/list")
        tags: dict[str, None] = {}
        visited: set[URL] = set()
        room = MAX_TAG_LIST_BYTES
        while url is not None:
            if url in visited:
                raise ReadError("the pages of the tag list link to each other in a loop")
            visited.add(url)
            request = RegistryRequest("tags", url, room, _TAGS_TOO_LARGE, accept="application/json")
            try:
                response = await self._exchange.get(request, repository, caller.tenant)
            except AbsentError as error:
                if len(visited) == 1:
                    raise
                raise ReadError(f"a page of tags is missing: {error}", status=404) from None
            room -= len(response.body)
            hold(response, _TAG_LIST_GROWTH * len(response.body))
            page = await caller.process(_tags_of, response.body)
            url = self._next_page(response)
            if len(tags) + len(page) > MAX_TAGS or (url and len(visited) == MAX_TAG_PAGES):
                raise ReadError(_TAGS_TOO_LARGE)
            tags.update(dict.fromkeys(page))
        return list(tags)

    async def ping(self, caller: Requester) -> None:
        try:
            await self._exchange.get(
                RegistryRequest("ping", self._url(""), None), None, caller.tenant
            )
        except PausedError:
            pass  # A recent 429 proves that the registry is reachable.
        except AbsentError as error:
            raise ReadError(f"{error} for /v2/: this is no OCI registry", status=404) from None
        except ReadError as error:
            if error.status not in (401, 403):
                raise

    async def file(self, target: str, limit: int, caller: Requester) -> bytes:
        url = URL(self._origin + target, encoded=True)
        too_large = f"the file is larger than the limit of {format_size(limit)}"
        request = RegistryRequest("blob", url, limit, too_large)
        return (await self._exchange.get(request, self._path, caller.tenant)).body

    def _repository(self, name: str) -> str:
        if not name:
            return self._path
        if len(name) > _MAX_NAME_LENGTH or not _NAME.fullmatch(name):
            raise AbsentError("the component name cannot be a registry repository name")
        return self._prefix + name

    def _url(self, path: str) -> URL:
        return URL(f"{self._origin}/v2/{path}", encoded=True)

    def _next_page(self, response: Response) -> URL | None:
        header = ",".join(response.headers.getall("Link", ()))
        links = _LINK.findall(header)
        for target, parameters in links:
            if _REL_NEXT.search(parameters):
                url = resolve_url(response.url, target, "the link to the next page of tags")
                if not self._exchange.route.is_registry(url):
                    raise ReadError(f"the tag list continues at another origin, {url.origin()}")
                return url
        # Ending the list here could let an older version pass for the newest.
        rest = _LINK.sub(r"\2", header)
        if (
            "next" in rest.lower()
            or not all(_REL.search(p) for _, p in links)
            or (rest and not links)
        ):
            raise ReadError("the tag list has a Link header that cannot be parsed")
        return None


def _tags_of(page: bytes) -> list[str]:
    tags = layout.json_object(page, "the tag list").get("tags") or []
    if not isinstance(tags, list):
        raise ReadError("the tag list is not a list")
    if len(tags) > MAX_TAGS:
        raise ReadError(_TAGS_TOO_LARGE)
    return [tag for tag in tags if isinstance(tag, str)]
