"""What keeps one query from filling the process."""

import json
import weakref
from dataclasses import replace

import pytest

from discovery_controller.pipeline import (
    Payload,
    PayloadLimit,
    PayloadTooLargeError,
    default_pipeline,
)
from tests.pipeline.catalogs import MemoryCatalog, ask, fan, request_for


async def encoded(pipeline, spec=None, limit=2**20):
    request = request_for(MemoryCatalog(fan(30)), spec)
    return await pipeline.encode_result(
        await pipeline.resolve(request), request, PayloadLimit(limit)
    )


@pytest.mark.parametrize("spec", [{}, {"extract": {"byComponents": {"n": "component.name"}}}])
async def test_the_text_is_the_result_that_a_discovery_would_store(spec):
    result, outcome = await encoded(default_pipeline(), spec), await ask(fan(30), spec)
    assert json.loads(b"[%b]" % result.items.between(0, 31)) == outcome.items
    assert (result.hash, result.summary) == (outcome.payload_hash, outcome.summary)
    with pytest.raises(PayloadTooLargeError, match=f"31 results take {outcome.size} bytes"):
        await encoded(default_pipeline(), spec, outcome.size - 1)


async def test_a_record_is_let_go_once_it_is_text_and_no_writer_sees_it():
    class Record(dict):
        pass

    alive, counts, written = weakref.WeakValueDictionary(), [], []

    class Plugged:
        limit = PayloadLimit(1)

        def extract(self, selection, query, work):
            return Payload("extracted", self._records())

        def _records(self):
            for number in range(50):
                counts.append(len(alive))
                yield alive.setdefault(number, Record(number=number))

        async def write(self, request, outcome):
            written.append(outcome)

    result = await encoded(replace(default_pipeline(), extractor=Plugged(), writer=Plugged()))
    assert (len(result.items), max(counts), written) == (50, 1, [])


async def test_many_large_fields_in_one_record_are_refused_before_all_are_made():
    [root] = fan(0)
    root["component"]["labels"] = [{"name": "text", "value": "x" * 2_000_000}]
    fields = {f"field{n}": f"component.labels[0].value + '{n}'" for n in range(500)}
    with pytest.raises(PayloadTooLargeError, match="one record is over the limit of 64 MiB"):
        await ask([root], {"extract": {"byComponents": fields}})
