import copy
import json
import textwrap

import pytest

from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.descriptor.model import (
    ComponentId,
    Descriptor,
    identity_of,
    labels_of,
    parse_descriptor,
)
from discovery_controller.ocm.errors import DescriptorError
from discovery_controller.ocm.signing.digest import descriptor_digest
from tests.formats.mutations import SAVED_AS, damaged_bytes, damaged_values

LABEL = {"name": "owner", "value": {"team": "Zoë", "size": 3}, "signing": True}
DIGEST = {"hashAlgorithm": "SHA-256", "normalisationAlgorithm": "x/v1", "value": "ab"}
ELEMENT = {"name": "a", "version": "1", "labels": [LABEL], "extraIdentity": {"os": "linux"}}
RESOURCE = ELEMENT | {"type": "t", "relation": "local", "access": {"type": "x"}, "digest": DIGEST}
REFERENCE = ELEMENT | {"componentName": "acme.org/b", "digest": DIGEST}
V3ALPHA1 = {
    "apiVersion": "ocm.software/v3alpha1",
    "kind": "ComponentVersion",
    "metadata": {
        "name": "acme.org/a",
        "version": "1.0.0",
        "provider": {"name": "A&B", "labels": [{"name": "n", "value": 1, "version": "v1"}]},
        "labels": [LABEL],
        "creationTime": "2024-01-02T03:04:05Z",
    },
    "spec": {"resources": [RESOURCE], "references": [REFERENCE]},
}


def v2(**component):
    head = {"name": "acme.org/a", "version": "1.0.0", "provider": "acme"}
    return {"meta": {"schemaVersion": "v2"}, "component": head | component}


FULL = v2(
    provider=json.dumps({"name": "acme", "labels": [LABEL]}),
    repositoryContexts=[{"type": "OCIRegistry"}],
    resources=[RESOURCE | {"srcRefs": [{"identitySelector": {"name": "a"}, "labels": [LABEL]}]}],
    sources=[ELEMENT | {"type": "git", "access": None}],
    componentReferences=[REFERENCE],
) | {"signatures": [{"name": "s", "digest": DIGEST, "signature": {"value": "ab"}}]}


def test_v3alpha1_becomes_v2():
    descriptor = Descriptor.from_document(V3ALPHA1)
    assert descriptor.document == v2(
        labels=[LABEL],
        creationTime="2024-01-02T03:04:05Z",
        provider='{"name":"A\\u0026B","labels":[{"name":"n","value":1}]}',
        repositoryContexts=[],
        resources=[RESOURCE],
        sources=[],
        componentReferences=[REFERENCE],
    )
    assert descriptor.references[0].target == ComponentId("acme.org/b", "1")


def test_repeated_names_and_whole_identities_are_all_kept():
    versions = ["1.0.0", "2.0.0", "2.0.0"]
    descriptor = Descriptor.from_document(
        v2(
            resources=[RESOURCE | {"version": version} for version in versions],
            componentReferences=[REFERENCE | {"version": version} for version in versions],
        )
    )
    assert [resource["version"] for resource in descriptor.resources] == versions
    assert [reference.target.version for reference in descriptor.references] == versions


@pytest.mark.parametrize(
    "version", ["0.4.0-build.516", "1.25.5-distroless", "rel-2026.T08b.01", "1.10"]
)
def test_any_version_string_is_read_as_written(version):
    stored = v2(version=version, componentReferences=[REFERENCE | {"version": version}])
    descriptor = parse_descriptor(dump_yaml(stored).encode())
    assert descriptor.id.version == descriptor.references[0].target.version == version


@pytest.mark.parametrize(
    ("digest", "expected"),
    [
        (DIGEST, True),
        (None, False),
        (dict.fromkeys(DIGEST, ""), False),
        (DIGEST | {"value": ""}, False),
        ({"value": "ab"}, False),
    ],
)
def test_a_reference_digest_with_empty_fields_is_no_digest(digest, expected):
    descriptor = Descriptor.from_document(v2(componentReferences=[REFERENCE | {"digest": digest}]))
    assert descriptor.references[0].has_digest is expected


def test_identity_lets_name_and_version_win_and_omits_an_empty_version():
    extra = {"name": "other", "version": "9", "os": "linux"}
    assert identity_of(ELEMENT | {"extraIdentity": extra}) == extra | {"name": "a", "version": "1"}
    assert identity_of({"name": "a", "version": ""}) == {"name": "a"}


def test_the_last_of_repeated_labels_wins():
    labels = [{"name": "a", "value": 1}, {"name": "b", "value": None}, {"name": "a", "value": 2}]
    assert labels_of({"labels": labels}) == {"a": 2, "b": None}


def test_the_stored_document_is_neither_changed_nor_shared():
    stored = copy.deepcopy(FULL)
    descriptor = Descriptor.from_document(stored)
    assert stored == FULL
    stored["component"]["resources"][0]["access"]["type"] = "changed"
    assert descriptor.resources[0]["access"] == {"type": "x"}


def test_the_published_form_is_stable():
    document = Descriptor.from_document(FULL).document
    assert json.dumps(Descriptor.from_document(document).document) == json.dumps(document)


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("dump", [dump_yaml, lambda v: json.dumps(v, indent=1, ensure_ascii=False)])
def test_a_descriptor_is_the_same_however_it_was_saved(dump, saved_as):
    clean = Descriptor.from_document(FULL)
    saved = parse_descriptor(SAVED_AS[saved_as](dump(FULL)))
    assert saved.document == clean.document
    assert descriptor_digest(saved) == descriptor_digest(clean)
    assert labels_of(saved.resources[0])["owner"]["team"] == "Zoë"


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (None, "the document is empty"),
        ([], "is not a mapping"),
        ({"kind": "Other"}, "component is missing"),
        ({"apiVersion": "ocm.software/v9"}, "'ocm.software/v9' is not supported"),
        (v2(version=1.1), "component.version must be a string; put the value in quotes"),
        (v2(resources={}), "component.resources must be a list"),
        (v2(resources=[RESOURCE, ELEMENT]), "component.resources[1].access is missing"),
        (v2(sources=[None]), "component.sources[0] is empty"),
        (v2(labels=[{"signing": "true"}]), "component.labels[0].signing must be true or false"),
        (v2(provider="{acme"), "component.provider begins with '{' but is not JSON"),
        (v2(provider='{"name": "{"}'), "component.provider.name"),
        (v2() | {"signatures": [{}] * 1001}, "signatures has more entries than the limit of 1,000"),
        (v2(componentReferences=[{}] * 200_001), "more entries than the limit of 200,000"),
        (v2(labels=[{"value": [1] * 1_000_000}]), "values than the limit of 1,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_descriptor_is_refused_with_the_field_at_fault(stored, message):
    with pytest.raises(DescriptorError) as caught:
        parse_descriptor(json.dumps(stored).encode())
    assert message in str(caught.value)


def test_a_descriptor_may_have_16_mib_and_no_more():
    data = json.dumps(v2()).encode().ljust(16 * MIB)
    assert parse_descriptor(data).id == ("acme.org/a", "1.0.0")
    with pytest.raises(DescriptorError, match="limit of 16 MiB"):
        parse_descriptor(data + b" ")


def test_a_label_nested_to_the_limit_is_read_and_hashed():
    def nested(depth):
        return json.dumps(v2(labels=[LABEL | {"value": "V"}])).replace(
            '"V"', "[" * depth + "]" * depth
        )

    assert len(descriptor_digest(parse_descriptor(nested(196).encode())).value) == 64
    with pytest.raises(DescriptorError, match="limit of 200"):
        parse_descriptor(nested(197).encode())


def test_size_counts_what_aliases_expand_to():
    text = f"component:\n  provider: &p {'x' * 1000}\n  labels: [{{value: [{'*p,' * 100}]}}]"
    assert parse_descriptor(text.encode()).size > 100_000 > len(text)


@pytest.mark.parametrize("sample", [FULL, V3ALPHA1], ids=["v2", "v3alpha1"])
def test_damage_gives_a_descriptor_that_hashes_or_a_descriptor_error(sample):
    inputs = [json.dumps(damaged).encode() for damaged in damaged_values(sample)]
    inputs += damaged_bytes(dump_yaml(sample).encode(), 300)
    refused = 0
    for data in inputs:
        try:
            descriptor = parse_descriptor(data)
        except DescriptorError:
            refused += 1
        else:
            assert len(descriptor_digest(descriptor).value) == 64
    assert 0 < refused < len(inputs)


def test_punctuation_in_strings_leaves_room_for_large_embedded_data():
    embedded = '{"name": "left-pad", "version": "1.3.0", "licenses": ["MIT"]},\n' * 100_000
    label = "  - name: sbom\n    value: |\n" + textwrap.indent(embedded, "      ")
    head = "meta: {schemaVersion: v2}\ncomponent:\n  name: a\n  version: v1\n  provider: p\n"
    descriptor = parse_descriptor(f"{head}  labels:\n{label}".encode())
    assert descriptor.component["labels"] == [{"name": "sbom", "value": embedded}]
