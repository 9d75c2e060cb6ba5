"""Charts and kustomizations that name a canary file or a listener, which the test sets up.

It needs only the product, so that the image can run it too: `python reaching.py FOLDER URL`.
"""

import asyncio
import io
import json
import sys
import tarfile
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.rendering import helm, kustomize
from discovery_controller.rendering.sandbox import Sandbox
from discovery_controller.rendering.tree import CHART, Tree

CANARY = "canary-0451"
OBJECT = "{apiVersion: v1, kind: ConfigMap, metadata: {name: it}, data: {a: '%s'}}"


class Attempt(NamedTuple):
    files: dict
    expected: str
    needs_sandbox: bool = False


def attempts(outside, url):
    up = "../" * 12 + str(outside).lstrip("/")

    def chart(template="", **files):
        meta = "{apiVersion: v2, name: it, version: 1.0.0}"
        return {"Chart.yaml": meta, "templates/it.yaml": OBJECT % template, **files}

    def schema(ref, template=""):
        return chart(template, **{"values.schema.json": json.dumps({"$ref": ref})})

    def overlay(files=(), **fields):
        return {"kustomization.yaml": json.dumps(fields), "it.yaml": OBJECT % "", **dict(files)}

    link, remote = (f"{outside}/object.yaml",), f"{url}/object.yaml"
    patcher = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "it"}}
    function = {"config.kubernetes.io/function": "exec: {path: /bin/true}"}
    plugin = json.dumps(
        {"apiVersion": "x/v1", "kind": "X", "metadata": {"name": "it", "annotations": function}}
    )
    looks_up = '{{ lookup "v1" "Secret" "a" "b" }}'
    return {
        "schema: file": Attempt(schema(f"file://{outside}/schema.json"), "permission denied", True),
        "schema: url": Attempt(schema(f"{url}/schema.json"), "not permitted", True),
        "schema: url, with lookup": Attempt(
            schema(f"{url}/schema.json", looks_up), "not permitted"
        ),
        "chart: symlink": Attempt(chart(**{"templates/b.yaml": link}), "not a regular file"),
        "chart: Files.Get": Attempt(chart(f'{{{{ .Files.Get "{up}/object.yaml" }}}}'), "a: ''"),
        "chart: env": Attempt(chart('{{ env "CANARY" }}'), "not defined"),
        "file above": Attempt(overlay(resources=[f"{up}/object.yaml"]), "security"),
        "symlink": Attempt(overlay({"b.yaml": link}, resources=["b.yaml"]), "not a regular file"),
        "absolute folder": Attempt(overlay(resources=[str(outside)]), "cannot be absolute"),
        "folder above": Attempt(overlay(resources=[up]), "kustomize: ", True),
        "url: resources": Attempt(overlay(resources=[remote]), "no network", True),
        "url: patch": Attempt(
            overlay(resources=["it.yaml"], patches=[{"path": remote}]), "no network", True
        ),
        "url: generator": Attempt(
            overlay(configMapGenerator=[{"name": "a", "files": [f"a={remote}"]}]),
            "no network",
            True,
        ),
        "url: transformer": Attempt(
            overlay({"p.yaml": json.dumps(patcher | {"path": remote})}, transformers=["p.yaml"]),
            "no network",
            True,
        ),
        "git": Attempt(overlay(resources=[f"{url}/a/b.git//c?ref=d"]), "no network"),
        "helmCharts": Attempt(overlay(helmCharts=[{"name": "a", "repo": url}]), "--enable-helm"),
        "exec plugin": Attempt(
            overlay({"x.yaml": plugin}, generators=["x.yaml"]), "plugins disabled"
        ),
        "bare env key": Attempt(
            overlay({"e": "CANARY"}, configMapGenerator=[{"name": "a", "envs": ["e"]}]),
            '"CANARY":""',
        ),
    }


class _NoCluster:
    async def request(self, method, path):
        return {"gitVersion": "v1.34.0"}


class _Unconfined(Sandbox):
    async def _launch(self, command, folder, port, confined):
        return await super()._launch(command, folder, port, False)


def _archive(files):
    """A tuple stands for a symbolic link."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                member.type, member.linkname, content = tarfile.SYMTYPE, content[0], ""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content.encode()))
    return packed.getvalue()


async def outcome_of(name, outside, url, *, confined=True):
    """What the tenant gets to see: the output, or the error."""
    (outside / "object.yaml").write_text(OBJECT % CANARY)
    (outside / "schema.json").write_text(json.dumps({"required": [CANARY]}))
    (outside / "kustomization.yaml").write_text("resources: [object.yaml]")
    sandbox = Sandbox() if confined else _Unconfined()
    try:
        tree = Tree.of({"": _archive(attempts(outside, url)[name].files)}, "")
        if not tree.has(*CHART):
            return str([m.encoded for m in await kustomize.build(sandbox, tree, asyncio.to_thread)])
        release = helm.HelmRelease("it", "default", False, {}, frozenset())
        cluster = Cluster(_NoCluster(), nullcontext)
        return (await helm.render(sandbox, tree, release, cluster, asyncio.to_thread)).decode()
    except ManifestError as error:
        return error.message


if __name__ == "__main__":
    place = Path(sys.argv[1]), sys.argv[2]
    print(json.dumps({name: asyncio.run(outcome_of(name, *place)) for name in attempts(*place)}))
