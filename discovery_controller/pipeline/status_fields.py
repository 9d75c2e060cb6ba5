"""A Resource's `additionalStatusFields`, evaluated on the pipeline's workers and budget."""

import orjson

from discovery_controller.cel import CelError, TimeLimitError, from_json
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.sizes import KIB, format_size
from discovery_controller.formats.text import shown
from discovery_controller.ocm.descriptor.access import Origin
from discovery_controller.pipeline.expressions.programs import Place, Programs
from discovery_controller.pipeline.pipeline import Pipeline
from discovery_controller.pipeline.scheduler import Work
from discovery_controller.runtime.errors import ReconcileError, TerminalError

FAILED = "StatusSetFailed"

_MAX_BYTES = 256 * KIB


class StatusFields:
    def __init__(self, pipeline: Pipeline) -> None:
        self._workers = pipeline._workers
        self._programs = Programs()

    async def evaluate(self, tenant: str, fields: Json, resource: Json, origin: Origin) -> Json:
        """`fields` with each expression replaced by its value. Raises `StatusSetFailed`."""

        def evaluate(work: Work) -> Json:
            bindings, size = {"resource": from_json(resource)}, 0

            def value_of(node: object, path: str) -> object:
                nonlocal size
                work.step()
                if isinstance(node, dict):
                    return {name: value_of(each, f"{path}.{name}") for name, each in node.items()}
                if not isinstance(node, str):
                    raise TerminalError(FAILED, f"{shown(path)} must be an expression or an object")
                try:
                    program = self._programs.get(Place.STATUS_FIELD, node, work)
                    value = program.evaluate_json(bindings, budget=work.budget, context=origin)
                except CelError as error:
                    failure = ReconcileError if isinstance(error, TimeLimitError) else TerminalError
                    raise failure(FAILED, f"{shown(path)}: {error}") from None
                if (size := size + len(orjson.dumps(value))) > _MAX_BYTES:
                    limit = format_size(_MAX_BYTES)
                    raise TerminalError(FAILED, f"the values are over the limit of {limit}")
                return value

            return {n: value_of(each, f"additionalStatusFields.{n}") for n, each in fields.items()}

        return await self._workers.run(tenant, evaluate)
