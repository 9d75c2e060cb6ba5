"""Writers that need no destination of their own."""

from dataclasses import dataclass

from discovery_controller.pipeline.request import Request
from discovery_controller.pipeline.results import Outcome, PayloadLimit
from discovery_controller.pipeline.stages import Writer


@dataclass(frozen=True, slots=True)
class ReturnOnly:
    """Writes nowhere, for callers that take the outcome from `Pipeline.run`."""

    limit: PayloadLimit | None = None

    async def write(self, request: Request, outcome: Outcome) -> None:
        pass


@dataclass(frozen=True, slots=True)
class OneAfterOther:
    first: Writer
    second: Writer

    @property
    def limit(self) -> PayloadLimit | None:
        limits = filter(None, (self.first.limit, self.second.limit))
        return min(limits, key=lambda limit: limit.max_bytes, default=None)

    async def write(self, request: Request, outcome: Outcome) -> None:
        await self.first.write(request, outcome)
        await self.second.write(request, outcome)
