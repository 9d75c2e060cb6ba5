from pydantic import model_validator

from discovery_controller.runtime import Controller, Index, Key, Result
from tests.runtime.managed import managed
from tests.runtime.scripted_api import Thing, thing
from tests.runtime.virtual_time import on_virtual_time, until


@on_virtual_time
async def test_a_lookup_reads_only_its_matches_and_runs_no_indexer():
    read, indexed, seen = [], [], {}

    class Counted(Thing, api_version="test.example/v1"):
        @model_validator(mode="after")
        def note_the_read(self):
            read.append(self.metadata.name)
            return self

    def size_of(one):
        indexed.append(one.key)
        return [one.spec.size]

    index = Index(Counted, size_of)

    async def look(_, ctx):
        if not seen:
            read.clear()
            indexed.clear()
            seen["keys"] = ctx.cache.keys(index, 7), list(read)
            seen["none"] = ctx.cache.lookup(index, -1), list(read)
            seen["found"] = [one.key.name for one in ctx.cache.lookup(index, 7)], list(read)
            seen["indexed"] = list(indexed)
        return Result.done()

    things = (thing(str(number), 1, size=number % 50) for number in range(100))
    async with managed(Controller.for_(Counted).indexed(index).build(look), *things):
        await until(lambda: seen, within=5)

    assert seen == {
        "keys": ([Key("ns", "7"), Key("ns", "57")], []),
        "none": ([], []),
        "found": (["7", "57"], ["7", "57"]),
        "indexed": [],
    }
