"""Turns references into graphs, with the user's own configuration and one shared cache.

The pipeline is imported only where it is used: with its models and CEL, it takes longer to import
than a small graph takes to read.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import uvloop

from discovery_controller.cli.options import ReadOptions
from discovery_controller.cli.terminal import Failure, InputError, note, progress_bar
from discovery_controller.ocm.config import OcmConfig, load_user_config
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.errors import OcmError, VerificationError
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.walk import Walker, WalkError, WalkRequest
from discovery_controller.ocm.reference import ComponentReference, constraint_in, parse_reference
from discovery_controller.ocm.repository import (
    AccessOptions,
    NotFoundError,
    OcmCatalog,
    Repositories,
    RepositoryError,
)
from discovery_controller.ocm.repository_spec import CtfSpec, RepositorySpec

if TYPE_CHECKING:
    from discovery_controller.api import Query
    from discovery_controller.ocm.graph.attached import AttachedSbom
    from discovery_controller.pipeline import Pipeline, Request

T = TypeVar("T")

# A command has no work queue to retry from, so it waits for a registry's Retry-After itself.
_LONGEST_WAIT = timedelta(minutes=2)
_MOST_VERSIONS = 10


class Session:
    def __init__(
        self, repositories: Repositories, config: OcmConfig, pipeline: "Pipeline | None"
    ) -> None:
        self.config = config
        self._repositories = repositories
        self._pipeline = pipeline
        self._walker = Walker()
        self._started = time.monotonic()

    def catalog(self, repository: RepositorySpec) -> OcmCatalog:
        return self._repositories.open(repository, self.config)

    async def graph(self, reference: ComponentReference) -> Graph:
        """Fetches the whole graph, with the resolver of `--pipeline` if there is one."""
        if self._pipeline is None:
            async with self._walk_request(reference) as walk:
                return await self._walker.walk(walk)

        from discovery_controller.api import Query
        from discovery_controller.pipeline import StageError

        try:
            async with self.request(reference, Query()) as request:
                return await self._pipeline.resolve(request)
        except StageError as error:
            raise WalkError(error.message) from None

    @asynccontextmanager
    async def request(
        self, reference: ComponentReference, query: "Query"
    ) -> AsyncIterator["Request"]:
        """Finds the root, and shows a progress bar while the pipeline works on the request."""
        from discovery_controller.pipeline import Request, ResolutionError, VerificationFailedError

        try:
            async with self._walk_request(reference) as walk:
                yield Request(
                    query=query,
                    catalog=walk.catalog,
                    root=walk.root,
                    not_before=walk.not_before,
                    on_progress=walk.on_progress,
                    keys=self.config.signing.demanded() if query.verify_graph else (),
                )
        except WalkError as error:
            raise ResolutionError(str(error)) from None
        except VerificationError as error:
            raise VerificationFailedError(str(error)) from None

    @asynccontextmanager
    async def _walk_request(self, reference: ComponentReference) -> AsyncIterator[WalkRequest]:
        with progress_bar(f"Fetching {reference.component}") as on_progress:
            yield replace(await self._find_root(reference), on_progress=on_progress)

    async def _find_root(self, reference: ComponentReference) -> WalkRequest:
        """Resolvers apply to the root, and the repository that has it becomes the base."""
        repository, name, version = reference
        wanted = f"{name}:{version}" if version else name
        try:
            catalog = self.catalog(repository)
            version = await self._choose(catalog, name, version)
            root = ComponentId(name, version)
            fetched = await catalog.fetch(root, not_before=self._started)
            return WalkRequest(self.catalog(fetched.repository), root, self._started)
        except OcmError as error:
            if _is_unreadable_file(error):
                raise InputError(str(error)) from None
            others = await self._other_versions(reference, error)
            raise WalkError(f"cannot resolve {wanted}: {error}{others}") from None

    async def _choose(self, catalog: OcmCatalog, name: str, version: str | None) -> str:
        constraint = None if version is None else constraint_in(version)
        if version is not None and constraint is None:
            return version
        if version is not None and version[0].isalnum() and " " not in version:
            with suppress(NotFoundError):  # `1.x` can be a tag too.
                await catalog.fetch(ComponentId(name, version), not_before=self._started)
                return version
        newest = await catalog.newest(name, constraint.matches if constraint else None)
        if newest is None:
            raise OcmError(f"{catalog.base} has no {'such ' if version else ''}version of it")
        return newest

    async def _other_versions(self, reference: ComponentReference, error: OcmError) -> str:
        """Lists the versions that a file has. A registry would need a request for each tag."""
        if not (isinstance(error, NotFoundError) and isinstance(error.repository, CtfSpec)):
            return ""
        try:
            catalog = self._repositories.open(error.repository, OcmConfig())
            versions = await catalog.versions(reference.component)
        except OcmError:
            return ""
        more = ", ..." if len(versions) > _MOST_VERSIONS else ""
        return f"; it has {', '.join(versions[:_MOST_VERSIONS])}{more}" if versions else ""


def _is_unreadable_file(error: OcmError) -> bool:
    if not isinstance(error, RepositoryError) or isinstance(error, NotFoundError):
        return False
    return isinstance(error.repository, CtfSpec)


def pipeline_of(options: ReadOptions) -> "Pipeline":
    from discovery_controller.pipeline import PipelineLoadError, load_pipeline

    try:
        return load_pipeline(options.pipeline)
    except PipelineLoadError as error:
        raise InputError(str(error)) from None


def in_session(
    options: ReadOptions,
    work: Callable[[Session], Awaitable[T]],
    pipeline: "Pipeline | None" = None,
) -> T:
    """Runs `work` on an event loop. An `OcmError` from it ends the command with exit code 1."""
    if pipeline is None and options.pipeline:
        pipeline = pipeline_of(options)
    access = AccessOptions(
        concurrency=options.registry_concurrency,
        ca_file=options.registry_ca_file,
        allow_local_paths=True,
        longest_wait=_LONGEST_WAIT,
    )

    async def run() -> T:
        async with AsyncExitStack() as stack:
            try:
                config = load_user_config(options.config)
                repositories = await stack.enter_async_context(Repositories(access, None))
            except OcmError as error:
                raise InputError(str(error)) from None
            return await work(Session(repositories, config, pipeline))

    try:
        return uvloop.run(run())
    except OcmError as error:
        raise Failure(str(error)) from None


def parse_references(texts: Sequence[str]) -> list[ComponentReference]:
    references = []
    for number, text in enumerate(texts, 1):
        try:
            reference = parse_reference(text)
        except OcmError as error:
            # The text itself is not repeated: it may hold a password.
            which = f"REF {number}" if len(texts) > 1 else "REF"
            raise InputError(f"{which}: {error}") from None
        repository = reference.repository
        if isinstance(repository, CtfSpec) and not Path(repository.file_path).exists():
            raise InputError(f"{repository}: no such file or directory")
        references.append(reference)
    return references


def load_graphs(texts: Sequence[str], options: ReadOptions) -> list[Graph]:
    """The whole graph below each reference."""
    references = parse_references(texts)

    async def load(session: Session) -> list[Graph]:
        return [await session.graph(reference) for reference in references]

    return in_session(options, load)


def load_with_sboms(
    text: str, options: ReadOptions, *, sboms: bool
) -> tuple[Graph, "list[AttachedSbom]"]:
    """The graph and, if asked for, the SBOMs that its components carry."""
    if not sboms:
        return load_graphs([text], options)[0], []
    from discovery_controller.ocm.graph.attached import read_attached

    (reference,) = parse_references([text])

    async def load(session: Session) -> tuple[Graph, "list[AttachedSbom]"]:
        graph = await session.graph(reference)
        return graph, await read_attached(session.catalog(reference.repository), graph)

    graph, attached = in_session(options, load)
    for each in attached:
        if each.problem:
            note(f"cannot read the SBOM {each.resource.title} of {each.component}: {each.problem}")
    return graph, attached
