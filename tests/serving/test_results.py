import json
import random

import pytest

from discovery_controller.api import Root, Summary
from discovery_controller.pipeline.encode import EncodedItems, EncodedResult
from discovery_controller.runtime.aggregated import StatusError
from discovery_controller.serving.bodies import Token, page
from discovery_controller.serving.results import Results
from discovery_controller.testing import async_eventually

TOKEN = Token("a" * 64, "sha256:" + "b" * 64, 12)


def result_of(items):
    encoded = EncodedItems()
    for item in items:
        encoded.append(json.dumps(item).encode())
    summary = Summary(root=Root(name="acme.org/app", version="1.0.0"))
    return EncodedResult(encoded, TOKEN.result_hash, TOKEN.graph_hash, summary)


async def read(stream):
    return json.loads(b"".join([chunk async for chunk in stream.chunks]))


@pytest.mark.parametrize("count", [0, 1, 2, 7])
@pytest.mark.parametrize("limit", [0, 1, 2, 7, 10**30])
async def test_the_pages_add_up_to_the_result(count, limit):
    chance = random.Random(count)
    items = [{"text": 'é",]' * chance.randrange(40_000), "n": n} for n in range(count)]
    result, start, seen = result_of(items), 0, []
    while True:
        body = await read(page(result, start, limit))
        assert len(body["items"]) == min(limit or count, count - start)
        seen += body["items"]
        if not body["metadata"]["continue"]:
            break
        start = Token.decode(body["metadata"]["continue"]).start
    assert seen == items


@pytest.mark.parametrize(
    "text",
    ["x", "é", "____", TOKEN.encode()[:90], TOKEN._replace(start=-1).encode()],
)
def test_a_damaged_token_is_a_bad_request(text):
    assert Token.decode(TOKEN.encode()) == TOKEN
    with pytest.raises(StatusError) as refusal:
        Token.decode(text)
    assert refusal.value.code == 400


async def test_a_tenant_that_fills_the_memory_pushes_out_only_its_own_results():
    result = result_of([{"text": "x" * 100_000}])
    results = Results(550_000, 300)
    results.put("quiet", "only", result)
    for number in range(100):
        results.put("busy", number, result)
        assert results.get("busy", 0) is result  # In use, so it stays.
        assert results.used <= 550_000
    assert results.get("quiet", "only") is result
    assert [n for n in range(100) if results.get("busy", n)] == [0, 97, 98, 99]
    assert results.get("quiet", 99) is None


async def test_results_go_by_themselves():
    results = Results(10**6, 0.01)
    results.put("tenant", "key", result_of([{}]))
    once = results.used
    results.put("tenant", "key", result_of([{}]))
    assert results.used == once > 0
    await async_eventually(lambda: results.used == 0)
    assert results.get("tenant", "key") is None
