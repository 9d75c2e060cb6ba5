"""The files of a source, unpacked, and the folder of them that is to be installed."""

import errno
import posixpath
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from discovery_controller.concurrency.budget import charge, charged
from discovery_controller.concurrency.threads import InThread
from discovery_controller.formats.archive import gunzip, is_gzip, is_tar, iter_archive
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import KIB
from discovery_controller.formats.text import shown
from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.manifests.read import MAX_SOURCE_BYTES

CHART = ("Chart.yaml",)
KUSTOMIZATION = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_PAGE = 4 * KIB


@dataclass(frozen=True, slots=True)
class Tree:
    files: Mapping[str, bytes]
    folder: str
    """Empty, or with a `/` at its end."""

    @classmethod
    def of(cls, sources: Mapping[str, bytes], path: str) -> "Tree":
        """Archives among `sources` are unpacked at the root. Raises ManifestError."""
        files = _unpacked(sources)
        wanted = posixpath.normpath(f"/{path}").strip("/")
        tops = {name.partition("/")[0] + "/" * ("/" in name) for name in files}
        # A packaged chart, and many an archive, has everything in one folder.
        roots = ["", *(top for top in tops if len(tops) == 1 and top.endswith("/"))]
        trees = [cls(files, f"{root}{wanted}/" if wanted else root) for root in roots]
        if not wanted:
            return next((tree for tree in trees if tree.has(*CHART, *KUSTOMIZATION)), trees[0])
        for tree in trees:
            if ".." not in path.split("/") and tree.below:
                return tree
        raise ManifestError(
            f"it has no folder {shown(path)}, only {shown(', '.join(sorted(tops)))}"
        )

    @property
    def below(self) -> dict[str, bytes]:
        return {name: data for name, data in self.files.items() if name.startswith(self.folder)}

    def has(self, *names: str) -> bool:
        return any(self.folder + name in self.files for name in names)


def _unpacked(sources: Mapping[str, bytes]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    room = MAX_SOURCE_BYTES
    for name, data in sorted(sources.items()):
        try:
            if is_gzip(data):
                with charged(2 * room):
                    data = gunzip(data, limit=room)
            charge(2 * len(data))
            if is_tar(data):
                files |= {member.name: member.read() for member in iter_archive(data, limit=room)}
            else:
                files[name] = data
        except FormatError as error:
            raise ManifestError(f"{shown(name)}: {error}" if name else str(error)) from None
        room -= len(data)
    return files


@asynccontextmanager
async def on_disk(files: Mapping[str, bytes], in_thread: InThread) -> AsyncIterator[Path]:
    """A temporary folder with these regular files. In a Pod it is in memory too."""
    charge(sum(len(data) + _PAGE for data in files.values()))
    root = Path(tempfile.mkdtemp(prefix="render-")).resolve()  # noqa: ASYNC240
    try:
        await in_thread(partial(_write, root, files))
        yield root
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _write(root: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        try:
            # Only below the root, so that nothing is left if a cancelled render has removed it.
            for folder in reversed(Path(name).parents[:-1]):
                (root / folder).mkdir(exist_ok=True)
            (root / name).write_bytes(data)
        except OSError as error:
            hint = ": give the controller a larger /tmp" * (error.errno == errno.ENOSPC)
            raise ManifestError(
                f"{shown(name)} cannot be unpacked: {error.strerror}{hint}"
            ) from None
