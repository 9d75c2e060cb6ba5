import copy
import dataclasses
import gc
import tracemalloc

import orjson
import pytest

from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.descriptor import packed
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.descriptor.packed import count_resources, pack, resident, unpacked
from discovery_controller.ocm.signing.digest import descriptor_digest

ODD_VALUES = [2**63, -(2**63), 1e21, 0.1, -0.0, "😀\u2028", {"b": None, "a": [[], {}]}, True]


def descriptor(value, resources=100):
    resource = {"version": "1.0.0", "type": "blob", "relation": "local", "access": {"type": "none"}}
    component = {
        "name": "acme.org/shop",
        "version": "1.0.0",
        "provider": "acme",
        "labels": [{"name": "value", "value": value, "signing": True}],
        "resources": [resource | {"name": f"r-{number}"} for number in range(resources)],
    }
    return Descriptor.from_document({"meta": {"schemaVersion": "v2"}, "component": component})


@pytest.fixture
def nothing_recent(monkeypatch):
    monkeypatch.setattr(packed.recent, "touch", lambda *_: None)


def test_a_descriptor_that_is_parsed_again_is_the_same(nothing_recent):
    kept, memory = pack(descriptor(ODD_VALUES))

    assert resident(kept, memory) < memory / 3
    assert repr(kept.document) == repr(descriptor(ODD_VALUES).document)
    assert count_resources(kept) == len(kept.resources) == 100
    assert descriptor_digest(pack(descriptor(0.1))[0]) == descriptor_digest(descriptor(0.1))


def test_readers_share_the_parsed_form_while_one_keeps_it(nothing_recent):
    kept, _ = pack(descriptor(1))
    parsed = unpacked(kept)
    assert kept.document is parsed.document


def test_a_stage_can_copy_and_change_it():
    kept, _ = pack(descriptor(1))
    other = descriptor(2, resources=3).document

    changed = dataclasses.replace(kept, document=other)

    assert (changed.document, count_resources(changed)) == (other, 3)
    assert copy.deepcopy(kept).document == descriptor(1).document


def test_one_that_text_would_not_shrink_stays_parsed():
    whole = descriptor("x" * 100_000, resources=1)
    kept, memory = pack(whole)
    assert kept is whole
    assert resident(kept, memory) == memory > len(orjson.dumps(whole.document))


def test_a_graph_takes_the_memory_that_is_counted_and_a_bounded_part_more():
    packed.recent.resize(0)
    tracemalloc.start()
    try:
        graph = [pack(descriptor(list(range(1000, 21_000)), resources=1)) for _ in range(50)]
        assert all(each.resources for each, _ in graph)
        gc.collect()
        taken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        packed.recent.resize(packed.RECENT_BYTES)
    counted = sum(resident(*each) for each in graph)
    assert sum(memory for _, memory in graph) > 32 * MIB
    assert counted < taken < counted + 20 * MIB
