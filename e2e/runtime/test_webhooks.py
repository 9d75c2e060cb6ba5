import asyncio
import shutil
import ssl

import pytest

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds import core_v1
from discovery_controller.testing import async_eventually, free_port
from discovery_controller.testing.certificates import Authority
from e2e.runtime.sites import manager_for


class Container(rt.Model):
    name: str
    image: str


class PodSpec(rt.Model):
    containers: list[Container]
    hostname: str | None = None


class Pod(rt.Object, api_version="v1"):
    """Lacks nearly all fields."""

    spec: PodSpec


def in_namespace(namespace):
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def pod(namespace, name="a"):
    containers = [
        core_v1.Container(name=each, image=f"{each}:1", args=[each], working_dir=f"/{each}")
        for each in ("first", "second", "third")
    ]
    metadata = rt.ObjectMeta(namespace=namespace, name=name)
    spec = core_v1.PodSpec(containers=containers, hostname="h", subdomain="s")
    return core_v1.Pod(metadata=metadata, spec=spec)


async def test_a_patch_leaves_alone_what_the_model_lacks(plane, client, namespace):
    hooks, manager = rt.Webhooks(), manager_for(plane, namespace)

    @hooks.default(Pod, operations=["CREATE"], namespace_selector=in_namespace(namespace))
    async def inject(pod, request):
        first, _, third = pod.spec.containers
        first.name, pod.spec.hostname = "renamed", None
        copied = third.model_copy(update={"image": "third:2"})
        pod.spec.containers = [Container(name="proxy", image="proxy:1"), copied, first]
        pod.metadata.labels["by"] = request.user.name

    with plane.calling(hooks, manager):
        async with manager.running():
            stored = await client.create(pod(namespace))

    assert [(c.name, c.image, c.args) for c in stored.spec.containers] == [
        ("proxy", "proxy:1", None),
        ("third", "third:2", ["third"]),
        ("renamed", "first:1", ["first"]),
    ]
    assert (stored.spec.hostname, stored.spec.subdomain) == (None, "s")
    assert stored.metadata.labels == {"by": "admin"}


async def test_a_hook_sees_the_request_warns_denies_and_may_fail(plane, client, namespace):
    hooks, manager, seen = rt.Webhooks(), manager_for(plane, namespace), []
    here = {"namespace_selector": in_namespace(namespace)}

    @hooks.validate(rt.ConfigMap, operations=["CREATE", "UPDATE", "DELETE"], **here)
    async def check(config, request):
        seen.append((request.operation, request.dry_run, request.old and request.old.data))
        request.warn("mind the gap")
        if request.operation == "DELETE":
            raise rt.Denied(f"{config.key.name} is for ever")
        if config.key.name == "bug":
            raise KeyError("a password")

    @hooks.validate(rt.ConfigMap, failure_policy="Ignore", **here)
    async def optional(config, request):
        raise RuntimeError

    async def kubectl(*arguments):
        done = await asyncio.to_thread(plane.kubectl, "-n", namespace, *arguments, check=False)
        return done.stderr

    with plane.calling(hooks, manager):
        async with manager.running():
            create = ["create", "configmap", "--from-literal=a=1"]
            assert await kubectl(*create, "a", "--dry-run=server") == "Warning: mind the gap\n"
            await kubectl(*create, "a")
            await client.patch(rt.ConfigMap, rt.Key(namespace, "a"), {"data": {"a": "2"}})
            assert "denied the request: a is for ever" in await kubectl("delete", "configmap", "a")
            failed = await kubectl(*create, "bug")

    assert "see the operator's log" in failed and "password" not in failed
    assert seen[:4] == [
        ("CREATE", True, None),
        ("CREATE", False, None),
        ("UPDATE", False, {"a": "1"}),
        ("DELETE", False, {"a": "2"}),
    ]
    assert await client.delete(rt.ConfigMap, rt.Key(namespace, "a"))


async def test_mounted_files_are_followed_and_a_broken_pair_changes_nothing(plane, tmp_path):
    hooks, manager, port = rt.Webhooks(), manager_for(plane, "default"), free_port()

    @hooks.validate(rt.ConfigMap)
    async def check(config, request): ...

    def mount(name):
        authority = Authority(tmp_path, name)
        for issued, file in zip(authority.server(), ("tls.crt", "tls.key"), strict=True):
            shutil.copy(issued, tmp_path / file)
        return ssl.create_default_context(cafile=authority.certificate)

    async def is_trusted_by(context):
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context)
        except ssl.SSLError:
            return False
        writer.close()
        return True

    old = mount("old")
    hooks.serve(manager, f"127.0.0.1:{port}", cert_dir=tmp_path)
    async with manager.running():
        (tmp_path / "tls.key").write_text("half of a key")
        errors = "certwatcher_read_certificate_errors_total"
        await async_eventually(lambda: manager.registry.get_sample_value(errors))
        assert await is_trusted_by(old)
        new = mount("new")
        await async_eventually(lambda: is_trusted_by(new))


def test_a_mistaken_declaration_fails_at_once():
    hooks = rt.Webhooks()
    for mistake, cause in (
        (lambda: hooks.default(Pod)(lambda pod, request: None), "async def"),
        (lambda: hooks.validate(pod), "takes a kind"),
        (lambda: hooks.validate(Pod, operations="CREATE"), "is a list"),
        (lambda: hooks.convert(Pod, hub=rt.Secret, to_hub=id, from_hub=id), "no version of"),
    ):
        with pytest.raises(rt.ConfigurationError, match=cause):
            mistake()
