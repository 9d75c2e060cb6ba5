"""Renders a chart with `helm template`.

A chart is first rendered with no network, which also checks the values against its schema. Only
one that mentions `lookup` is rendered again, with a server to ask and without that check, since a
schema is the one part of a chart that can name a URL.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import orjson

from discovery_controller.concurrency.threads import InThread
from discovery_controller.formats.archive import is_gzip, iter_archive
from discovery_controller.formats.errors import FormatError
from discovery_controller.lifecycle import Manifest, ManifestError
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.identity import CRD
from discovery_controller.lifecycle.manifests.read import MAX_SOURCE_BYTES, read_files
from discovery_controller.rendering.lookups import Capabilities, LookupServer
from discovery_controller.rendering.redaction import redacted
from discovery_controller.rendering.sandbox import ProgramError, Sandbox
from discovery_controller.rendering.tree import Tree, on_disk
from discovery_controller.runtime import Json, ResourceType

_LONGEST_RELEASE_NAME = 53
_SOURCE = re.compile(rb"^---\n# Source: (.*)\n", re.MULTILINE)
_IN_CRDS = re.compile(r"[^/]+(/charts/[^/]+)*/crds/")
_TEMPLATE_FAILED = ("template: ", "execution error at", "YAML parse error", "executing ")
_DEEPEST_SUBCHART = 4


@dataclass(frozen=True, slots=True)
class HelmRelease:
    name: str
    namespace: str
    is_upgrade: bool
    values: Json = field(repr=False)
    secrets: frozenset[str] = field(repr=False)
    """The values that no message may show."""


async def render(
    sandbox: Sandbox, chart: Tree, release: HelmRelease, cluster: Cluster, in_thread: InThread
) -> bytes:
    """Helm's output, for `manifests_in`. `cluster` is read as the Installation's account."""
    if len(release.name) > _LONGEST_RELEASE_NAME:
        raise ManifestError("the name is too long for a Helm release: set spec.helm.releaseName")
    files = {f"chart/{name[len(chart.folder) :]}": data for name, data in chart.below.items()}
    files["values.json"] = orjson.dumps(release.values)
    capabilities, secrets = await Capabilities.of(cluster), set(release.secrets)
    looks_up = await in_thread(partial(_mentions_lookup, files))

    async def run(root: Path, *more: str, port: int | None = None) -> bytes:
        arguments = [
            *("template", release.name, "./chart", "--values=values.json"),
            *(f"--namespace={release.namespace}", "--include-crds", "--skip-tests"),
            f"--kube-version={capabilities.version['gitVersion']}",
            *(f"--api-versions={name}" for name in capabilities.names()),
            *["--is-upgrade"] * release.is_upgrade,
        ]
        return await sandbox.run("helm", [*arguments, *more], root, port=port)

    try:
        async with on_disk(files, in_thread) as root:
            output = b""
            try:
                output = await run(root)
            except ProgramError as error:
                # A template may have failed for want of what it looks up.
                in_template = any(words in str(error) for words in _TEMPLATE_FAILED)
                if not looks_up or not in_template or "of the schema(s)" in str(error):
                    raise
            if not looks_up:
                return output
            capabilities.add(await in_thread(lambda: list(_types_in(output))))
            server = LookupServer(cluster, capabilities.documents())
            try:
                async with server.serving():
                    return await run(root, *_asking(server), port=server.port)
            except ProgramError as error:
                secrets |= server.seen_secrets
                raise server.failure or ProgramError(str(error).replace(server.url, "")) from None
    except ProgramError as error:
        raise ManifestError(f"helm: {redacted(str(error), secrets)}") from None


def _asking(server: LookupServer) -> list[str]:
    return [
        *("--dry-run=server", f"--kube-apiserver={server.url}", "--qps=1000", "--burst-limit=1000"),
        *("--skip-schema-validation", "--disable-openapi-validation", "--take-ownership"),
    ]


def _mentions_lookup(files: Mapping[str, bytes], depth: int = 0) -> bool:
    for name, data in files.items():
        if not is_gzip(data):
            if not name.endswith(".md") and re.search(rb"\blookup\b", data):
                return True
            continue
        try:
            members = iter_archive(data, limit=MAX_SOURCE_BYTES // 4**depth)
            if depth == _DEEPEST_SUBCHART or any(
                _mentions_lookup({member.name: member.read()}, depth + 1) for member in members
            ):
                return True
        except FormatError:
            return True
    return False


def _types_in(output: bytes) -> Iterator[ResourceType]:
    """Helm 4 refuses objects of types that its server lacks, although the chart may define them."""
    with suppress(ManifestError):
        for each in manifests_in(output):
            yield ResourceType(each.group, each.version, each.kind, f"{each.kind.lower()}s")
            if each.definition and is_in_crds(each) and (each.group, each.kind) == CRD:
                defined, plural = each.definition, each.name.partition(".")[0]
                for version in defined.versions:
                    group, kind = defined.type.group, defined.type.kind
                    yield ResourceType(group, version, kind, plural, bool(defined.namespaced))


def manifests_in(output: bytes) -> list[Manifest]:
    """Each object, with its template as its origin. Of two equal names in `crds/`, the first."""
    first, *rest = _SOURCE.split(output)
    names = (name.decode(errors="replace") for name in rest[::2])
    manifests = read_files([("", first), *zip(names, rest[1::2], strict=True)])
    unique: dict[object, Manifest] = {}
    for number, each in enumerate(manifests):
        unique.setdefault((each.kind, each.name) if is_in_crds(each) else number, each)
    return list(unique.values())


def is_in_crds(manifest: Manifest) -> bool:
    return bool(_IN_CRDS.match(manifest.origin))
