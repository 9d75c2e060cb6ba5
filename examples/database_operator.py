"""Runs each Database as a StatefulSet, with a Service, a password and a disruption budget."""

import secrets
from typing import ClassVar

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds import apps_v1, core_v1, meta_v1, policy_v1


class DatabaseSpec(rt.Model):
    image: str
    replicas: int = 1
    storage: rt.Quantity = "1Gi"
    delete_data: bool = False
    """Delete the volumes together with the Database."""


class DatabaseStatus(rt.Status):
    replicas: int = 0


class Database(rt.Resource[DatabaseSpec, DatabaseStatus], api_version="db.example/v1"):
    crd_options: ClassVar = rt.CrdOptions(subresources=["scale"])


def stateful_set(db: Database, meta: rt.ObjectMeta) -> apps_v1.StatefulSet:
    login = core_v1.EnvFromSource(secret_ref=core_v1.SecretEnvSource(name=meta.name))
    data = core_v1.VolumeMount(name="data", mount_path="/var/lib/postgresql")
    server = core_v1.Container(name="db", image=db.spec.image, env_from=[login])
    server.volume_mounts = [data]
    size = core_v1.VolumeResourceRequirements(requests={"storage": db.spec.storage})
    claim = core_v1.PersistentVolumeClaim(metadata=rt.ObjectMeta(name="data"))
    claim.spec = core_v1.PersistentVolumeClaimSpec(access_modes=["ReadWriteOnce"], resources=size)
    pod = core_v1.PodSpec(containers=[server])
    spec = apps_v1.StatefulSetSpec(
        replicas=db.spec.replicas,
        service_name=meta.name,
        selector=meta_v1.LabelSelector(match_labels=meta.labels),
        template=core_v1.PodTemplateSpec(metadata=rt.ObjectMeta(labels=meta.labels), spec=pod),
        volume_claim_templates=[claim],
    )
    return apps_v1.StatefulSet(metadata=meta, spec=spec)


async def reconcile(db: Database, ctx: rt.Context[DatabaseStatus]) -> rt.Result:
    meta = rt.ObjectMeta(name=db.key.name, labels={"db.example/name": db.key.name})
    stored = ctx.cache.get(rt.Secret, db.key)
    password = (stored and stored.value("POSTGRES_PASSWORD")) or secrets.token_hex(16).encode()
    headless = core_v1.ServiceSpec(cluster_ip="None", selector=meta.labels)
    pods = meta_v1.LabelSelector(match_labels=meta.labels)
    budget = policy_v1.PodDisruptionBudgetSpec(max_unavailable=1, selector=pods)
    for child in (
        rt.Secret(metadata=meta, string_data={"POSTGRES_PASSWORD": password.decode()}),
        core_v1.Service(metadata=meta, spec=headless),
        policy_v1.PodDisruptionBudget(metadata=meta, spec=budget),
    ):
        await ctx.client.apply(child, owner=db, adopt="never")
    servers = await ctx.client.apply(stateful_set(db, meta), owner=db, adopt="never")
    ctx.status.replicas = (servers.status and servers.status.ready_replicas) or 0
    if ctx.status.replicas != db.spec.replicas:
        return rt.Result.waiting("Scaling", f"{ctx.status.replicas} of {db.spec.replicas} run")
    return rt.Result.done()


async def cleanup(db: Database, ctx: rt.Context[DatabaseStatus]) -> rt.Result:
    if db.spec.delete_data:
        kind, ours = core_v1.PersistentVolumeClaim, f"db.example/name={db.key.name}"
        for claim in await ctx.client.list(kind, namespace=db.key.namespace, label_selector=ours):
            await ctx.client.delete(kind, claim.key)
    return rt.Result.done()


databases = (
    rt.Controller.for_(Database, when=rt.generation_changed)
    .owns(apps_v1.StatefulSet)
    .owns(core_v1.Service)
    .owns(policy_v1.PodDisruptionBudget)
    .owns(rt.Secret)
    .needs(core_v1.PersistentVolumeClaim, "list", "delete")
    .finalize("db.example/data", cleanup)
    .build(reconcile)
)

if __name__ == "__main__":
    rt.main(databases, name="database-operator")
