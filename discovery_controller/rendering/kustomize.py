"""Builds a kustomization, and patches the objects of any source, with `kustomize build`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import orjson

from discovery_controller.api import Kustomize
from discovery_controller.concurrency.threads import InThread
from discovery_controller.lifecycle import Manifest, ManifestError
from discovery_controller.lifecycle.identity import SECRET
from discovery_controller.lifecycle.manifests.read import read_files
from discovery_controller.rendering.redaction import data_of, redacted
from discovery_controller.rendering.sandbox import ProgramError, Sandbox
from discovery_controller.rendering.tree import Tree, on_disk


async def build(sandbox: Sandbox, tree: Tree, in_thread: InThread) -> list[Manifest]:
    """The whole source is there, since an overlay names its base by `..`."""
    return await _build(sandbox, tree.files, tree.folder, (), in_thread)


async def patch(
    sandbox: Sandbox, manifests: Sequence[Manifest], changes: Kustomize, in_thread: InThread
) -> list[Manifest]:
    # A chart may have several hooks of one name, which kustomize cannot take in one run.
    seen: Counter[object] = Counter()
    runs: dict[int, list[Manifest]] = {}
    for each in manifests:
        identity = each.group, each.kind, each.namespace, each.name
        runs.setdefault(seen[identity], []).append(each)
        seen[identity] += 1
    secrets = [t for m in manifests if (m.group, m.kind) == SECRET for t in data_of(m.document())]
    patched = []
    for number, objects in runs.items():
        # A patch without a target is an error where it finds no object.
        patches = [each for each in changes.patches or () if each.target or number == 0]
        kustomization = changes.to_json() | {
            "resources": ["objects.yaml"],
            "patches": [each.to_json() for each in patches],
            "sortOptions": {"order": "fifo"},
        }
        files = {
            "kustomization.yaml": orjson.dumps(kustomization),
            "objects.yaml": b"".join(b"---\n%b\n" % each.encoded for each in objects),
        }
        patched += await _build(sandbox, files, "", secrets, in_thread)
    return patched


async def _build(
    sandbox: Sandbox,
    files: Mapping[str, bytes],
    folder: str,
    secrets: Iterable[str],
    in_thread: InThread,
) -> list[Manifest]:
    try:
        async with on_disk(files, in_thread) as root:
            output = await sandbox.run("kustomize", ["build", f"./{folder}"], root)
    except ProgramError as error:
        remote = "://" in str(error) or "git" in str(error).split()
        hint = ". It has no network here, so put remote files into the source" * remote
        raise ManifestError(f"kustomize: {redacted(str(error), secrets)}{hint}") from None
    built: list[Manifest] = await in_thread(partial(read_files, [("kustomize's output", output)]))
    return built
