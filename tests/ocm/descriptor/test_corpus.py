"""Descriptors and digests that the Go tools and real projects produced."""

import json

import pytest
import yaml

from discovery_controller.ocm.descriptor.model import parse_descriptor
from discovery_controller.ocm.errors import DescriptorError, DigestError
from discovery_controller.ocm.signing.digest import descriptor_digest, normalise
from tests.public_data import public_data

OCM = public_data("ocm")
DESCRIPTORS = public_data("descriptors")
ROUND_TRIPS = {
    case["name"]: case
    for case in map(json.loads, (OCM / "roundtrip.jsonl").read_bytes().splitlines())
}
DIGESTS = json.loads((OCM / "digests/expected.json").read_bytes())
GARDENER = (DESCRIPTORS / "gardener-graph.v2.jsonl").read_bytes().splitlines()
REAL = {path.name: path.read_bytes() for path in sorted(DESCRIPTORS.glob("*.yaml"))}
REAL |= {f"gardener-{number}": line for number, line in enumerate(GARDENER)}


def go_integer(digits):
    """Whole numbers past 64 bits stay doubles with us."""
    return int(digits) if int(digits) < 2**64 else float(digits)


def test_the_corpus_is_whole():
    assert (len(ROUND_TRIPS), len(DIGESTS), len(REAL)) == (46, 4, 39)


@pytest.mark.parametrize("name", [name for name, case in ROUND_TRIPS.items() if "v2" in case])
def test_the_published_form_and_digest_are_those_of_go(name):
    case = ROUND_TRIPS[name]
    descriptor = parse_descriptor(case["input"].encode())
    # By repr, so that key order counts, and 1 differs from 1.0 and from true.
    assert repr(descriptor.document) == repr(json.loads(case["v2"], parse_int=go_integer))
    assert normalise(descriptor) == case["normalised"].encode()
    assert descriptor_digest(descriptor).to_json() == {
        "hashAlgorithm": "SHA-256",
        "normalisationAlgorithm": "jsonNormalisation/v4alpha1",
        "value": case["sha256"],
    }


@pytest.mark.parametrize("name", [name for name, case in ROUND_TRIPS.items() if "error" in case])
def test_what_go_refuses_is_refused_except_v3alpha1(name):
    data = ROUND_TRIPS[name]["input"].encode()
    if name == "schema-v3alpha1":
        assert (
            descriptor_digest(parse_descriptor(data)).value == ROUND_TRIPS["lists-empty"]["sha256"]
        )
    else:
        with pytest.raises(DescriptorError):
            parse_descriptor(data)


@pytest.mark.parametrize("name", DIGESTS)
def test_digests_of_released_components_are_reproduced(name):
    descriptor = parse_descriptor((OCM / "digests" / name).read_bytes())
    digest = descriptor_digest(descriptor, normalisation=DIGESTS[name]["normalisationAlgorithm"])
    assert digest.to_json() == DIGESTS[name]


def test_the_normalised_bytes_match_the_conformance_file():
    descriptor = parse_descriptor((OCM / "digests/ocmcli.yaml").read_bytes())
    assert normalise(descriptor) == (OCM / "digests/ocmcli.normalised.json").read_bytes()


def test_hash_names_are_upper_cased_but_need_their_hyphen():
    descriptor = parse_descriptor(GARDENER[0])
    assert descriptor_digest(descriptor, hash_algorithm="sha-256") == descriptor_digest(descriptor)
    with pytest.raises(DigestError, match="'sha256' is not supported"):
        descriptor_digest(descriptor, hash_algorithm="sha256")


def essence(element):
    kept = ("name", "version", "extraIdentity", "type", "relation", "access", "componentName")
    labels = [(label["name"], label["value"]) for label in element.get("labels") or []]
    digest = (element.get("digest") or {}).get("value") or ""
    return {key: element[key] for key in kept if element.get(key)}, labels, digest


@pytest.mark.parametrize("name", REAL)
def test_no_resource_label_or_reference_of_a_real_descriptor_is_lost(name):
    stored = yaml.load(REAL[name], yaml.CSafeLoader)
    head = stored.get("component") or stored["metadata"]
    lists = stored.get("component") or stored["spec"] or {}
    component = parse_descriptor(REAL[name]).component
    assert essence(component) == essence(head)
    for key in ("resources", "sources", "componentReferences"):
        expected = lists.get(key) or lists.get(key.replace("componentR", "r")) or []
        assert list(map(essence, component[key] or [])) == list(map(essence, expected))


def test_the_gardener_graph_has_all_its_parts():
    graph = [parse_descriptor(line) for line in GARDENER]
    references = [reference for descriptor in graph for reference in descriptor.references]
    assert sum(len(descriptor.resources) for descriptor in graph) == 175
    assert len(references) == 28
    assert {reference.target for reference in references} == {d.id for d in graph[1:]}
    assert not any(reference.has_digest for reference in references)


def test_one_version_stored_in_both_schemas_reads_the_same():
    v2, v3 = (parse_descriptor(REAL[f"ocmcli-0.3.0.{s}.yaml"]) for s in ("v2", "v3alpha1"))
    assert v2.document == v3.document
