from datetime import UTC, datetime

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds import core_v1
from discovery_controller.testing import reconcile_once
from examples.database_operator import Database, DatabaseSpec, databases
from examples.secret_copier import copies


def orders(**metadata):
    spec = DatabaseSpec(image="postgres", delete_data=True)
    return Database(metadata=rt.ObjectMeta(name="orders", **metadata), spec=spec)


async def test_it_gives_the_result_the_status_and_the_writes():
    seen = await reconcile_once(databases, orders())

    assert (seen.result.reason, seen.status.condition("Ready").message) == ("Scaling", "0 of 1 run")
    assert [(each.verb, each.kind) for each in seen.writes] == [
        ("patch", "Database"),
        *(("apply", kind) for kind in ("Secret", "Service", "PodDisruptionBudget", "StatefulSet")),
    ]
    assert seen.writes[2].body["spec"]["clusterIP"] == "None"


async def test_a_failure_is_the_result():
    theirs = rt.Secret(metadata=rt.ObjectMeta(name="orders"))

    seen = await reconcile_once(databases, orders(), objects=[theirs])

    assert isinstance(seen.result, rt.ReconcileError) and "not ours" in seen.result.message


async def test_a_deleted_object_is_cleaned_up_with_live_reads():
    claims = [
        core_v1.PersistentVolumeClaim(metadata=rt.ObjectMeta(name=n, labels={"db.example/name": n}))
        for n in ("orders", "other")
    ]
    going = orders(deletion_timestamp=datetime.now(UTC), finalizers=["db.example/data"])

    seen = await reconcile_once(databases, going, objects=claims)

    assert [(w.verb, w.key.name) for w in seen.writes] == [
        ("delete", "orders"),
        ("patch", "orders"),
    ]


async def test_events_are_kept_and_a_kind_may_have_no_status():
    def secret(namespace, **labels):
        return rt.Secret(metadata=rt.ObjectMeta(namespace=namespace, name="s", labels=labels))

    namespaces = [core_v1.Namespace(metadata=rt.ObjectMeta(name=name)) for name in "abc"]
    source = secret("a", **{"copy.example/everywhere": ""})

    seen = await reconcile_once(copies, source, objects=[*namespaces, secret("b")])

    assert [(each.type, each.reason) for each in seen.events] == [("Warning", "NotCopied")]
    assert ([each.key for each in seen.writes], seen.status) == ([("c", "s")], None)
