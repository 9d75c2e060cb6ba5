"""Five typical expressions on our runner and on both of cel-python's."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import celpy
from celpy.adapter import CELJSONEncoder, json_to_cel
from celpy.celparser import CELParser

from discovery_controller import cel
from discovery_controller.pipeline.expressions.functions import FUNCTIONS
from hack.bench.discovery import graphs
from hack.bench.harness import Bench, BenchError, Row, Sample, at_least, say

# Many short runs, so that a change in the machine's speed meets both sides alike.
_SECONDS_A_RUN, _MORE_RUNS = 0.04, 7
_RUNNERS = {"compiled": celpy.CompiledRunner, "interpreted": celpy.InterpretedRunner}


def _cases() -> dict[str, tuple[str, graphs.Json]]:
    component = graphs.descriptor("acme.test/app", resources=20)["component"]
    selector = {
        "identity": {"name": "acme.test/app", "version": "1.5.0"},
        "labels": {"tier": "gold"},
    }
    return {
        "two equalities": ("identity.name == 'acme.test/app' && labels.tier == 'gold'", selector),
        "`semverCheck` and `matches`": (
            "semverCheck(identity.version, '>=1.4.0, <1.12.0')"
            " && identity.name.matches('^acme[.]test/.*')",
            selector,
        ),
        "a field of a resource": (
            "resource.access.imageReference",
            {"component": component, "resource": component["resources"][0]},
        ),
        "`filter` and `map`, 20 resources": (
            "component.resources.filter(r, r.type == 'ociImage').map(r, r.access.imageReference)",
            {"component": component},
        ),
        # Usually guarded with `has` and `!= null`, on which cel-python fails.
        "guarded `map`, 100 descriptors": (
            "components.map(d, {'name': d.component.name, 'images': 'resources' in d.component"
            " ? d.component.resources.filter(r, r.type == 'ociImage').map(r, r.name) : []})",
            {"components": graphs.tree(100)},
        ),
    }


def expressions(bench: Bench) -> Iterator[Row]:
    for title, (source, bindings) in _cases().items():
        ours = _ours(source, bindings)
        peers = {}
        for name, runner in _RUNNERS.items():
            try:
                evaluate = _cel_python(runner, source, bindings)
                if CELJSONEncoder.to_python(evaluate()) != ours():
                    raise ValueError("another answer")
            except Exception as error:
                say(f"  {title}: cel-python, {name}, is left out: {str(error)[:100]}")
            else:
                peers[name] = partial(_timed, evaluate)
        if not peers:
            raise BenchError(f"neither runner of cel-python evaluates {source}")
        medians = bench.alternate({"ours": partial(_timed, ours), **peers}, times=_MORE_RUNS)
        theirs, faster = min((medians[name]["µs"], name) for name in peers)
        peer = f"cel-python, {faster}"
        yield Row(title, medians["ours"]["µs"], "µs", at_least(10), peer, theirs, speedup=True)


# Both sides convert their bindings beforehand, as the pipeline does once for each descriptor.
def _ours(source: str, bindings: graphs.Json) -> Callable[[], Any]:
    program = cel.Environment(dict.fromkeys(bindings, cel.DYN), FUNCTIONS).compile(source)
    return partial(program.evaluate, cel.from_json(bindings), budget=cel.Budget(10**15))


def _cel_python(runner: Any, source: str, bindings: graphs.Json) -> Callable[[], Any]:
    # The parser is cached on its class, and builds trees for the runner that asked first.
    CELParser.CEL_PARSER = None
    # The compiled runner looks a function up by its dotted name, among its own globals.
    vars(celpy.evaluation)["hack"] = sys.modules["hack"]
    environment = celpy.Environment(runner_class=runner)
    program = environment.program(environment.compile(source), {"semverCheck": semver_stub})
    converted = {name: json_to_cel(value) for name, value in bindings.items()}
    return partial(program.evaluate, converted)


def semver_stub(version: Any, constraint: Any) -> Any:
    """The peer is spared the check itself; ours does it."""
    return celpy.celtypes.BoolType(True)


def _timed(evaluate: Callable[[], Any]) -> Sample:
    calls, batch, started = 0, 1, time.process_time()
    while (spent := time.process_time() - started) < _SECONDS_A_RUN:
        for _ in range(batch):
            evaluate()
        calls, batch = calls + batch, min(2 * batch, 256)
    return {"µs": spent / calls * 1e6}
