"""Turns references into graphs, with the user's own configuration and one shared cache."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from discovery_controller.api import Query
from discovery_controller.cli.options import ReadOptions
from discovery_controller.cli.terminal import Failure, InputError, progress_bar
from discovery_controller.ocm.config import OcmConfig, load_user_config
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.reference import ComponentReference, parse_reference
from discovery_controller.ocm.repository import (
    AccessOptions,
    NotFoundError,
    Repositories,
    RepositoryError,
)
from discovery_controller.ocm.repository_spec import CtfSpec
from discovery_controller.pipeline import (
    ComponentId,
    Graph,
    Pipeline,
    PipelineLoadError,
    Request,
    ResolutionError,
    StageError,
    load_pipeline,
)

# A command has no work queue to retry from, so it waits for a registry's Retry-After itself.
_LONGEST_WAIT = timedelta(minutes=2)
_MOST_VERSIONS = 10


@dataclass(frozen=True, slots=True)
class Session:
    pipeline: Pipeline
    _repositories: Repositories
    _config: OcmConfig
    _started: float

    @asynccontextmanager
    async def request(self, reference: ComponentReference, query: Query) -> AsyncIterator[Request]:
        """Find the root, and show a progress bar while the pipeline works on the request."""
        with progress_bar(f"Fetching {reference.component}") as on_progress:
            yield replace(await self._find_root(reference, query), on_progress=on_progress)

    async def graph(self, reference: ComponentReference) -> Graph:
        async with self.request(reference, Query()) as request:
            return await self.pipeline.resolve(request)

    async def _find_root(self, reference: ComponentReference, query: Query) -> Request:
        """Resolvers apply to the root, and the repository that has it becomes the base."""
        repository, name, version = reference
        wanted = f"{name}:{version}" if version else name
        try:
            catalog = self._repositories.open(repository, self._config)
            version = version or await catalog.newest(name, None)
            if version is None:
                raise ResolutionError(f"cannot resolve {name}: {repository} has no version of it")
            root = ComponentId(name, version)
            fetched = await catalog.fetch(root, not_before=self._started)
            catalog = self._repositories.open(fetched.repository, self._config)
        except OcmError as error:
            if _is_unreadable_file(error):
                raise InputError(str(error)) from None
            others = await self._other_versions(reference, error)
            raise ResolutionError(f"cannot resolve {wanted}: {error}{others}") from None
        return Request(query=query, catalog=catalog, root=root, not_before=self._started)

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


@asynccontextmanager
async def open_session(options: ReadOptions) -> AsyncIterator[Session]:
    async with AsyncExitStack() as stack:
        try:
            pipeline = load_pipeline(options.pipeline)
            config = load_user_config(options.config)
            access = AccessOptions(
                concurrency=options.registry_concurrency,
                ca_file=options.registry_ca_file,
                allow_local_paths=True,
                longest_wait=_LONGEST_WAIT,
            )
            repositories = await stack.enter_async_context(Repositories(access, None))
        except (PipelineLoadError, OcmError) as error:
            raise InputError(str(error)) from None
        yield Session(pipeline, repositories, config, time.monotonic())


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

    async def load() -> list[Graph]:
        async with open_session(options) as session:
            return [await session.graph(reference) for reference in references]

    try:
        return asyncio.run(load())
    except StageError as error:
        raise Failure(error.message) from None
