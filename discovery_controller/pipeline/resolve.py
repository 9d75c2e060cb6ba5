"""The first stage: fetch the whole graph below a root."""

from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.walk import Walker, WalkError, WalkRequest
from discovery_controller.pipeline.errors import ResolutionError
from discovery_controller.pipeline.stages import Request


class GraphResolver(Walker):
    async def resolve(self, request: Request) -> Graph:
        walk = WalkRequest(
            request.catalog, request.root, request.not_before, request.tenant, request.on_progress
        )
        try:
            return await self.walk(walk)
        except WalkError as error:
            raise ResolutionError(str(error), retry_after=error.retry_after) from error.__cause__
