from discovery_controller.runtime import Key, Model, Object, ObjectMeta, crd_for


class Margin(Model):
    top_edge: int | None = None


class NoteSpec(Model):
    tags: list[str] | None = None
    margins: list[Margin] | None = None


class Note(Object, api_version="runtime.test.example/v1"):
    spec: NoteSpec


async def test_apply_keeps_absent_null_and_empty_apart(control_plane, client, namespace):
    crd = crd_for(Note)
    # The server would prune a null that a schema does not allow.
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    control_plane.install_crds([crd])

    for spec, stored in [
        (NoteSpec(tags=["a"]), {"tags": ["a"]}),
        (NoteSpec(tags=[]), {"tags": []}),
        (NoteSpec(tags=None, margins=[]), {"tags": None, "margins": []}),
        (NoteSpec(margins=[Margin(top_edge=None), Margin()]), {"margins": [{"topEdge": None}, {}]}),
    ]:
        await client.apply(Note(metadata=ObjectMeta(namespace=namespace, name="a"), spec=spec))
        assert (await client.raw(Note).get(Key(namespace, "a")))["spec"] == stored
